cmake_minimum_required(VERSION 3.21)
project(fetches_anymul C)

add_executable(app first_multiply.c)
include(FetchContent)
FetchContent_Declare(anymul GIT_REPOSITORY ${ANYMUL_URL} GIT_TAG main)
FetchContent_MakeAvailable(anymul)
target_link_libraries(app PRIVATE anymul::static)
