find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(unit_tests bind_loop_test.cpp launchers_test.cpp lease_choice_test.cpp charges_test.cpp connected_set_test.cpp queue_model_test.cpp ${PROJECT_SOURCE_DIR}/src/interpose/memory/charges.cpp lease_test.cpp locality_test.cpp parsers_test.cpp
  placement_test.cpp rules_test.cpp turns_test.cpp backfill_test.cpp)
target_link_libraries(unit_tests PRIVATE exec no_loader sim_node GTest::gtest_main)
set_target_properties(unit_tests PROPERTIES UNITY_BUILD ${GPUSHIM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
gtest_discover_tests(unit_tests PROPERTIES LABELS fast-unit DISCOVERY_MODE PRE_TEST)
