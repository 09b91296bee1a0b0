# RoPE and data movement, beyond the conformance suite's single nodes.
foreach(name validation planning cache_shift)
  add_executable(test_data_movement_${name} test_${name}.c)
  target_link_libraries(test_data_movement_${name} PRIVATE anymul_check cmocka)
endforeach()
add_test(NAME data_movement_validation COMMAND test_data_movement_validation)
add_test(NAME data_movement_planning COMMAND test_data_movement_planning)
add_validated_test(data_movement_cache_shift test_data_movement_cache_shift)
