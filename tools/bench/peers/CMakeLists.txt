# Programs that measure llama.cpp with the cases and the timer of `anymul bench`.
include(../../libraries.cmake)

add_library(llama_session STATIC llama_session.c)
target_include_directories(llama_session PUBLIC . ${PROJECT_SOURCE_DIR}/integrations/ggml)
target_link_libraries(llama_session PUBLIC llama::llama)

add_executable(ggml_peer ggml_peer.c ggml_fixture.c ggml_graph.c ggml_node_fixture.c)
target_link_libraries(ggml_peer PRIVATE anymul_bench llama::ggml)

add_executable(random_model random_model.c)
target_link_libraries(random_model PRIVATE anymul_tools_common anymul_check llama::ggml-base)

add_executable(llama_speed llama_speed.c)
target_link_libraries(llama_speed PRIVATE anymul_bench ggml_anymul_environment llama_session)
