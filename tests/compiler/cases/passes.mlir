// SPDX-License-Identifier: MIT
// What each pass does, and what it leaves alone.

// ==== calls_of_every_kind_are_inlined
// passes: inline_calls
func.func @main(%arg0: tensor<3xf32>) -> tensor<3xf32> {
  %0 = call @negate(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
  %1 = stablehlo.composite "my.negate" %0 {decomposition = @negate, version = 1 : i32} : (tensor<3xf32>) -> tensor<3xf32>
  %2 = "tf.StatefulPartitionedCall"(%1) {config = "", f = @negate} : (tensor<3xf32>) -> tensor<3xf32>
  return %2 : tensor<3xf32>
}
func.func private @negate(%x: tensor<3xf32>) -> tensor<3xf32> {
  %0 = stablehlo.negate %x : tensor<3xf32>
  return %0 : tensor<3xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<3xf32>) -> tensor<3xf32> {
    %0 = stablehlo.negate %arg0 : tensor<3xf32>
    %1 = stablehlo.negate %0 : tensor<3xf32>
    %2 = stablehlo.negate %1 : tensor<3xf32>
    return %2 : tensor<3xf32>
  }
}

// ==== called_computations_go_with_their_op
// passes: inline_calls
func.func @main(%arg0: tensor<3xf32>) -> tensor<3xf32> {
  %0 = stablehlo.custom_call @some.target(%arg0) {called_computations = [@negate]} : (tensor<3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
func.func private @negate(%x: tensor<3xf32>) -> tensor<3xf32> {
  %0 = stablehlo.negate %x : tensor<3xf32>
  return %0 : tensor<3xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<3xf32>) -> tensor<3xf32> {
    %0 = stablehlo.custom_call @some.target(%arg0) {called_computations = [@called_0]} : (tensor<3xf32>) -> tensor<3xf32>
    return %0 : tensor<3xf32>
  }
  func.func private @called_0(%arg0: tensor<3xf32>) -> tensor<3xf32> {
    %0 = stablehlo.negate %arg0 : tensor<3xf32>
    return %0 : tensor<3xf32>
  }
}

// ==== nested_tuples_are_flattened_through_a_loop
// passes: flatten_tuples
!pair = tuple<tensor<3xf32>, tuple<tensor<i1>, tuple<>>>
func.func @main(%pair: !pair, %n: tensor<i32> {jax.buffer_donor = true}) -> (!pair, tensor<i32>) {
  %0 = stablehlo.while(%x = %pair) : !pair
  cond {
    %1 = stablehlo.get_tuple_element %x[1] : (!pair) -> tuple<tensor<i1>, tuple<>>
    %2 = stablehlo.get_tuple_element %1[0] : (tuple<tensor<i1>, tuple<>>) -> tensor<i1>
    stablehlo.return %2 : tensor<i1>
  } do {
    %1 = stablehlo.get_tuple_element %x[0] : (!pair) -> tensor<3xf32>
    %2 = stablehlo.get_tuple_element %pair[1] : (!pair) -> tuple<tensor<i1>, tuple<>>
    %3 = stablehlo.tuple %1, %2 : !pair
    stablehlo.return %3 : !pair
  }
  return %0, %n : !pair, tensor<i32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<3xf32>, %arg1: tensor<i1>, %arg2: tensor<i32> {jax.buffer_donor = true}) -> (tensor<3xf32>, tensor<i1>, tensor<i32>) {
    %0:2 = "stablehlo.while"(%arg0, %arg1) ({
    ^bb0(%arg3: tensor<3xf32>, %arg4: tensor<i1>):
      stablehlo.return %arg4 : tensor<i1>
    }, {
    ^bb0(%arg5: tensor<3xf32>, %arg6: tensor<i1>):
      stablehlo.return %arg5, %arg1 : tensor<3xf32>, tensor<i1>
    }) : (tensor<3xf32>, tensor<i1>) -> (tensor<3xf32>, tensor<i1>)
    return %0#0, %0#1, %arg2 : tensor<3xf32>, tensor<i1>, tensor<i32>
  }
}

// ==== if_becomes_a_case_with_the_false_branch_first
// passes: normalize
func.func @main(%arg0: tensor<i1>, %arg1: tensor<3xf32>, %arg2: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "stablehlo.if"(%arg0) ({
    stablehlo.return %arg1 : tensor<3xf32>
  }, {
    stablehlo.return %arg2 : tensor<3xf32>
  }) : (tensor<i1>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<i1>, %arg1: tensor<3xf32>, %arg2: tensor<3xf32>) -> tensor<3xf32> {
    %0 = stablehlo.convert %arg0 : (tensor<i1>) -> tensor<i32>
    %1 = "stablehlo.case"(%0) ({
      stablehlo.return %arg2 : tensor<3xf32>
    }, {
      stablehlo.return %arg1 : tensor<3xf32>
    }) : (tensor<i32>) -> tensor<3xf32>
    return %1 : tensor<3xf32>
  }
}

// ==== older_ops_become_general_ones
// passes: normalize
func.func @main(%arg0: tensor<3xf32>) -> tensor<2xf32> {
  %0 = stablehlo.broadcast %arg0, sizes = [2] : (tensor<3xf32>) -> tensor<2x3xf32>
  %1 = stablehlo.dot %0, %arg0 : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<3xf32>) -> tensor<2xf32> {
    %0 = stablehlo.broadcast_in_dim %arg0, dims = [1] : (tensor<3xf32>) -> tensor<2x3xf32>
    %1 = stablehlo.dot_general %0, %arg0, contracting_dims = [1] x [0] : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2xf32>
    return %1 : tensor<2xf32>
  }
}

// ==== einsum_sums_contracts_and_transposes
// passes: normalize
func.func @main(%arg0: tensor<7x2x3x4xf32>, %arg1: tensor<4x2x5xf32>) -> tensor<5x2x3xf32> {
  %0 = stablehlo.einsum %arg0, %arg1, config = "sbik,kbj->jbi" : (tensor<7x2x3x4xf32>, tensor<4x2x5xf32>) -> tensor<5x2x3xf32>
  return %0 : tensor<5x2x3xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<7x2x3x4xf32>, %arg1: tensor<4x2x5xf32>) -> tensor<5x2x3xf32> {
    %0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = stablehlo.reduce(%arg0 init: %0) applies stablehlo.add across dimensions = [0] : (tensor<7x2x3x4xf32>, tensor<f32>) -> tensor<2x3x4xf32>
    %2 = stablehlo.dot_general %1, %arg1, batching_dims = [0] x [1], contracting_dims = [2] x [0] : (tensor<2x3x4xf32>, tensor<4x2x5xf32>) -> tensor<2x3x5xf32>
    %3 = stablehlo.transpose %2, dims = [2, 0, 1] : (tensor<2x3x5xf32>) -> tensor<5x2x3xf32>
    return %3 : tensor<5x2x3xf32>
  }
}

// ==== index_select_becomes_a_gather
// passes: normalize
func.func @main(%arg0: tensor<2x3x5x7xf32>, %arg1: tensor<2x4xi32>) -> tensor<2x3x4x7xf32> {
  %0 = "stablehlo.torch_index_select"(%arg0, %arg1) {dim = 2 : i64, batch_dims = 1 : i64} : (tensor<2x3x5x7xf32>, tensor<2x4xi32>) -> tensor<2x3x4x7xf32>
  return %0 : tensor<2x3x4x7xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<2x3x5x7xf32>, %arg1: tensor<2x4xi32>) -> tensor<2x3x4x7xf32> {
    %0 = "stablehlo.gather"(%arg0, %arg1) {dimension_numbers = #stablehlo.gather<offset_dims = [1, 3], collapsed_slice_dims = [2], operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [2], index_vector_dim = 2>, slice_sizes = array<i64: 1, 3, 1, 7>} : (tensor<2x3x5x7xf32>, tensor<2x4xi32>) -> tensor<2x3x4x7xf32>
    return %0 : tensor<2x3x4x7xf32>
  }
}

// ==== static_broadcasting
// passes: normalize
func.func @main(%arg0: tensor<2x1xf32>, %arg1: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = chlo.broadcast_add %arg0, %arg1 : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<2x1xf32>, %arg1: tensor<3xf32>) -> tensor<2x3xf32> {
    %0 = stablehlo.broadcast_in_dim %arg0, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x3xf32>
    %1 = stablehlo.broadcast_in_dim %arg1, dims = [1] : (tensor<3xf32>) -> tensor<2x3xf32>
    %2 = stablehlo.add %0, %1 : tensor<2x3xf32>
    return %2 : tensor<2x3xf32>
  }
}

// ==== dynamic_broadcasting
// passes: normalize
func.func @main(%arg0: tensor<?xf32>, %arg1: tensor<?xf32>) -> tensor<?xf32> {
  %0 = chlo.broadcast_add %arg0, %arg1 : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<?xf32>, %arg1: tensor<?xf32>) -> tensor<?xf32> {
    %0 = stablehlo.constant dense<1> : tensor<i32>
    %1 = stablehlo.get_dimension_size %arg0, dim = 0 : (tensor<?xf32>) -> tensor<i32>
    %2 = stablehlo.get_dimension_size %arg1, dim = 0 : (tensor<?xf32>) -> tensor<i32>
    %3 = stablehlo.compare EQ, %2, %0, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %4 = stablehlo.select %3, %1, %2 : (tensor<i1>, tensor<i32>, tensor<i32>) -> tensor<i32>
    %5 = stablehlo.reshape %4 : (tensor<i32>) -> tensor<1xi32>
    %6 = stablehlo.concatenate %5, dim = 0 : (tensor<1xi32>) -> tensor<1xi32>
    %7 = stablehlo.dynamic_broadcast_in_dim %arg0, %6, dims = [0] : (tensor<?xf32>, tensor<1xi32>) -> tensor<?xf32>
    %8 = stablehlo.dynamic_broadcast_in_dim %arg1, %6, dims = [0] : (tensor<?xf32>, tensor<1xi32>) -> tensor<?xf32>
    %9 = stablehlo.add %7, %8 : tensor<?xf32>
    return %9 : tensor<?xf32>
  }
}

// ==== hints_go_and_wrapped_ops_come_out
// passes: settle_requests normalize
func.func @main(%arg0: tensor<3xf32>) -> tensor<2xf32> {
  %0 = stablehlo.custom_call @Sharding(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
  %1 = stablehlo.optimization_barrier %0 : tensor<3xf32>
  %2 = stablehlo.custom_call @mhlo.erf(%1) {mhlo.attributes = {}} : (tensor<3xf32>) -> tensor<3xf32>
  %3:2 = stablehlo.custom_call @mhlo.topk(%2) {mhlo.attributes = {k = 2 : i64}} : (tensor<3xf32>) -> (tensor<2xf32>, tensor<2xi32>)
  return %3#0 : tensor<2xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<3xf32>) -> tensor<2xf32> {
    %0 = "chlo.erf"(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
    %1:2 = "chlo.top_k"(%0) {k = 2 : i64, is_stable = true} : (tensor<3xf32>) -> (tensor<2xf32>, tensor<2xi32>)
    return %1#0 : tensor<2xf32>
  }
}

// ==== an_algorithm_rounds_its_operands
// passes: normalize
func.func @main(%arg0: tensor<3xf32>, %arg1: tensor<3xf32>) -> tensor<f32> {
  %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [0] x [0], algorithm = <lhs_precision_type = bf16, rhs_precision_type = f16, num_primitive_operations = 1> : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
  return %0 : tensor<f32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<3xf32>, %arg1: tensor<3xf32>) -> tensor<f32> {
    %0 = stablehlo.convert %arg0 : (tensor<3xf32>) -> tensor<3xbf16>
    %1 = stablehlo.convert %arg1 : (tensor<3xf32>) -> tensor<3xf16>
    %2 = stablehlo.dot_general %0, %1, contracting_dims = [0] x [0], precision = [HIGHEST, HIGHEST] : (tensor<3xbf16>, tensor<3xf16>) -> tensor<f32>
    return %2 : tensor<f32>
  }
}

// ==== only_default_precision_is_rounded
// passes: round_products
func.func @main(%arg0: tensor<3xf32>, %arg1: tensor<3xf32>) -> (tensor<f32>, tensor<f32>) {
  %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [0] x [0] : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
  %1 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [0] x [0], precision = [HIGHEST, HIGHEST] : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
  return %0, %1 : tensor<f32>, tensor<f32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<3xf32>, %arg1: tensor<3xf32>) -> (tensor<f32>, tensor<f32>) {
    %0 = stablehlo.convert %arg0 : (tensor<3xf32>) -> tensor<3xbf16>
    %1 = stablehlo.convert %arg1 : (tensor<3xf32>) -> tensor<3xbf16>
    %2 = stablehlo.dot_general %0, %1, contracting_dims = [0] x [0] : (tensor<3xbf16>, tensor<3xbf16>) -> tensor<f32>
    %3 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [0] x [0], precision = [HIGHEST, HIGHEST] : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
    return %2, %3 : tensor<f32>, tensor<f32>
  }
}

// ==== invariants_leave_a_loop
// passes: hoist_invariants remove_dead_code
func.func @main(%arg0: tensor<i1>, %arg1: tensor<3xf32>, %arg2: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %0:3 = stablehlo.while(%go = %arg0, %x = %arg1, %y = %arg2) : tensor<i1>, tensor<3xf32>, tensor<3xf32>
  cond {
    stablehlo.return %go : tensor<i1>
  } do {
    %1 = stablehlo.add %x, %y : tensor<3xf32>
    stablehlo.return %go, %1, %y : tensor<i1>, tensor<3xf32>, tensor<3xf32>
  }
  return %0#1, %0#2 : tensor<3xf32>, tensor<3xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<i1>, %arg1: tensor<3xf32>, %arg2: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
    %0 = "stablehlo.while"(%arg1) ({
    ^bb0(%arg3: tensor<3xf32>):
      stablehlo.return %arg0 : tensor<i1>
    }, {
    ^bb0(%arg4: tensor<3xf32>):
      %1 = stablehlo.add %arg4, %arg2 : tensor<3xf32>
      stablehlo.return %1 : tensor<3xf32>
    }) : (tensor<3xf32>) -> tensor<3xf32>
    return %0, %arg2 : tensor<3xf32>, tensor<3xf32>
  }
}

// ==== a_loop_that_only_spins_stays
// passes: hoist_invariants remove_dead_code
func.func @main(%arg0: tensor<i1>, %arg1: tensor<3xf32>, %arg2: tensor<3xf32>) -> tensor<3xf32> {
  %0:3 = stablehlo.while(%go = %arg0, %x = %arg1, %y = %arg2) : tensor<i1>, tensor<3xf32>, tensor<3xf32>
  cond {
    stablehlo.return %go : tensor<i1>
  } do {
    stablehlo.return %go, %x, %y : tensor<i1>, tensor<3xf32>, tensor<3xf32>
  }
  return %0#1 : tensor<3xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<i1>, %arg1: tensor<3xf32>, %arg2: tensor<3xf32>) -> tensor<3xf32> {
    %0 = "stablehlo.while"(%arg1) ({
    ^bb0(%arg3: tensor<3xf32>):
      stablehlo.return %arg0 : tensor<i1>
    }, {
    ^bb0(%arg4: tensor<3xf32>):
      stablehlo.return %arg1 : tensor<3xf32>
    }) : (tensor<3xf32>) -> tensor<3xf32>
    return %0 : tensor<3xf32>
  }
}

// ==== a_loop_value_that_only_feeds_itself_goes
// passes: remove_dead_code
func.func @main(%arg0: tensor<i1>, %arg1: tensor<3xf32>, %arg2: tensor<3xf32>) -> tensor<3xf32> {
  %0:3 = stablehlo.while(%go = %arg0, %x = %arg1, %y = %arg2) : tensor<i1>, tensor<3xf32>, tensor<3xf32>
  cond {
    stablehlo.return %go : tensor<i1>
  } do {
    %1 = stablehlo.sine %x : tensor<3xf32>
    %2 = stablehlo.cosine %y : tensor<3xf32>
    stablehlo.return %go, %1, %2 : tensor<i1>, tensor<3xf32>, tensor<3xf32>
  }
  return %0#2 : tensor<3xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<i1>, %arg1: tensor<3xf32>, %arg2: tensor<3xf32>) -> tensor<3xf32> {
    %0:2 = "stablehlo.while"(%arg0, %arg2) ({
    ^bb0(%arg3: tensor<i1>, %arg4: tensor<3xf32>):
      stablehlo.return %arg3 : tensor<i1>
    }, {
    ^bb0(%arg5: tensor<i1>, %arg6: tensor<3xf32>):
      %1 = stablehlo.cosine %arg6 : tensor<3xf32>
      stablehlo.return %arg5, %1 : tensor<i1>, tensor<3xf32>
    }) : (tensor<i1>, tensor<3xf32>) -> (tensor<i1>, tensor<3xf32>)
    return %0#1 : tensor<3xf32>
  }
}

// ==== effects_stay
// passes: remove_dead_code
func.func @main(%arg0: tensor<3xf32>, %arg1: tensor<i32>, %arg2: !stablehlo.token, %arg3: tensor<i1>) {
  %0 = stablehlo.sine %arg0 : tensor<3xf32>
  %1 = "stablehlo.case"(%arg1) ({
    %2 = "stablehlo.outfeed"(%arg0, %arg2) : (tensor<3xf32>, !stablehlo.token) -> !stablehlo.token
    stablehlo.return %0 : tensor<3xf32>
  }) : (tensor<i32>) -> tensor<3xf32>
  stablehlo.custom_call @shape_assertion(%arg3) : (tensor<i1>) -> ()
  return
}
// ---- gives
module {
  func.func @main(%arg0: tensor<3xf32>, %arg1: tensor<i32>, %arg2: !stablehlo.token, %arg3: tensor<i1>) {
    "stablehlo.case"(%arg1) ({
      %0 = "stablehlo.outfeed"(%arg0, %arg2) : (tensor<3xf32>, !stablehlo.token) -> !stablehlo.token
      stablehlo.return
    }) : (tensor<i32>) -> ()
    stablehlo.custom_call @shape_assertion(%arg3) : (tensor<i1>) -> ()
    return
  }
}

// ==== shape_arithmetic_folds
// passes: fold remove_dead_code
func.func @main(%arg0: tensor<2x7xf32>) -> tensor<2x2xf32> {
  %0 = stablehlo.get_dimension_size %arg0, dim = 1 : (tensor<2x7xf32>) -> tensor<i32>
  %1 = stablehlo.reshape %0 : (tensor<i32>) -> tensor<1xi32>
  %2 = stablehlo.constant dense<[2, 3]> : tensor<2xi32>
  %3 = stablehlo.concatenate %1, %2, dim = 0 : (tensor<1xi32>, tensor<2xi32>) -> tensor<3xi32>
  %4 = stablehlo.multiply %3, %3 : tensor<3xi32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [1] : (tensor<3xi32>) -> tensor<2x3xi32>
  %6 = stablehlo.transpose %5, dims = [1, 0] : (tensor<2x3xi32>) -> tensor<3x2xi32>
  %7 = stablehlo.slice %6 [0:3:2, 0:2] : (tensor<3x2xi32>) -> tensor<2x2xi32>
  %8 = stablehlo.convert %7 : (tensor<2x2xi32>) -> tensor<2x2xf32>
  return %8 : tensor<2x2xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<2x7xf32>) -> tensor<2x2xf32> {
    %0 = stablehlo.constant dense<[[4.900000e+01, 4.900000e+01], [9.000000e+00, 9.000000e+00]]> : tensor<2x2xf32>
    return %0 : tensor<2x2xf32>
  }
}

// ==== large_or_unspecified_results_do_not_fold
// passes: fold remove_dead_code
func.func @main() -> (tensor<33xf32>, tensor<i32>, tensor<i32>, tensor<f32>) {
  %0 = stablehlo.constant dense<2.0> : tensor<33xf32>
  %1 = stablehlo.add %0, %0 : tensor<33xf32>
  %2 = stablehlo.constant dense<0> : tensor<i32>
  %3 = stablehlo.divide %2, %2 : tensor<i32>
  %4 = stablehlo.constant dense<1.0e10> : tensor<f32>
  %5 = stablehlo.convert %4 : (tensor<f32>) -> tensor<i32>
  %6 = stablehlo.exponential %4 : tensor<f32>
  return %1, %3, %5, %6 : tensor<33xf32>, tensor<i32>, tensor<i32>, tensor<f32>
}
// ---- gives
module {
  func.func @main() -> (tensor<33xf32>, tensor<i32>, tensor<i32>, tensor<f32>) {
    %0 = stablehlo.constant dense<2.000000e+00> : tensor<33xf32>
    %1 = stablehlo.add %0, %0 : tensor<33xf32>
    %2 = stablehlo.constant dense<0> : tensor<i32>
    %3 = stablehlo.divide %2, %2 : tensor<i32>
    %4 = stablehlo.constant dense<1.000000e+10> : tensor<f32>
    %5 = stablehlo.convert %4 : (tensor<f32>) -> tensor<i32>
    %6 = stablehlo.exponential %4 : tensor<f32>
    return %1, %3, %5, %6 : tensor<33xf32>, tensor<i32>, tensor<i32>, tensor<f32>
  }
}

// ==== neutral_operands_go_but_a_float_zero_stays
// passes: fold remove_dead_code
func.func @main(%arg0: tensor<40xi32>, %arg1: tensor<40xf32>) -> (tensor<40xi32>, tensor<40xf32>) {
  %0 = stablehlo.constant dense<0> : tensor<40xi32>
  %1 = stablehlo.add %0, %arg0 : tensor<40xi32>
  %2 = stablehlo.subtract %0, %1 : tensor<40xi32>
  %3 = stablehlo.constant dense<1.0> : tensor<f32>
  %4 = stablehlo.broadcast_in_dim %3, dims = [] : (tensor<f32>) -> tensor<40xf32>
  %5 = stablehlo.multiply %arg1, %4 : tensor<40xf32>
  %6 = stablehlo.constant dense<0.0> : tensor<40xf32>
  %7 = stablehlo.add %5, %6 : tensor<40xf32>
  return %2, %7 : tensor<40xi32>, tensor<40xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<40xi32>, %arg1: tensor<40xf32>) -> (tensor<40xi32>, tensor<40xf32>) {
    %0 = stablehlo.constant dense<0> : tensor<40xi32>
    %1 = stablehlo.subtract %0, %arg0 : tensor<40xi32>
    %2 = stablehlo.constant dense<0.000000e+00> : tensor<40xf32>
    %3 = stablehlo.add %arg1, %2 : tensor<40xf32>
    return %1, %3 : tensor<40xi32>, tensor<40xf32>
  }
}

// ==== a_square_transpose_is_not_the_identity
// passes: fold remove_dead_code
func.func @main(%arg0: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = stablehlo.transpose %arg0, dims = [1, 0] : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = stablehlo.transpose %0, dims = [0, 1] : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [1, 0] : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %2 : tensor<2x2xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<2x2xf32>) -> tensor<2x2xf32> {
    %0 = stablehlo.transpose %arg0, dims = [1, 0] : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [1, 0] : (tensor<2x2xf32>) -> tensor<2x2xf32>
    return %1 : tensor<2x2xf32>
  }
}

// ==== a_known_index_out_of_range_takes_the_last_branch
// passes: fold remove_dead_code
func.func @main(%arg0: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.constant dense<-1> : tensor<i32>
  %1 = "stablehlo.case"(%0) ({
    stablehlo.return %arg0 : tensor<f32>
  }, {
    %2 = stablehlo.sine %arg0 : tensor<f32>
    stablehlo.return %2 : tensor<f32>
  }) : (tensor<i32>) -> tensor<f32>
  return %1 : tensor<f32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<f32>) -> tensor<f32> {
    %0 = stablehlo.sine %arg0 : tensor<f32>
    return %0 : tensor<f32>
  }
}

// ==== duplicates_merge
// passes: merge_duplicates
func.func @main(%arg0: tensor<f32>, %arg1: tensor<f32>, %arg2: tensor<3xf32>) -> (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) {
  %0 = stablehlo.add %arg0, %arg1 : tensor<f32>
  %1 = stablehlo.add %arg1, %arg0 : tensor<f32>
  %2 = stablehlo.subtract %0, %arg0 : tensor<f32>
  %3 = stablehlo.subtract %arg0, %1 : tensor<f32>
  %4 = stablehlo.subtract %1, %arg0 : tensor<f32>
  %5 = stablehlo.reduce(%arg2 init: %arg0) applies stablehlo.add across dimensions = [0] : (tensor<3xf32>, tensor<f32>) -> tensor<f32>
  %6 = stablehlo.reduce(%arg2 init: %arg0) applies stablehlo.add across dimensions = [0] : (tensor<3xf32>, tensor<f32>) -> tensor<f32>
  %7 = stablehlo.reduce(%arg2 init: %arg0) applies stablehlo.maximum across dimensions = [0] : (tensor<3xf32>, tensor<f32>) -> tensor<f32>
  return %3, %4, %6, %7 : tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<f32>, %arg1: tensor<f32>, %arg2: tensor<3xf32>) -> (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) {
    %0 = stablehlo.add %arg0, %arg1 : tensor<f32>
    %1 = stablehlo.subtract %0, %arg0 : tensor<f32>
    %2 = stablehlo.subtract %arg0, %0 : tensor<f32>
    %3 = stablehlo.reduce(%arg2 init: %arg0) applies stablehlo.add across dimensions = [0] : (tensor<3xf32>, tensor<f32>) -> tensor<f32>
    %4 = stablehlo.reduce(%arg2 init: %arg0) applies stablehlo.maximum across dimensions = [0] : (tensor<3xf32>, tensor<f32>) -> tensor<f32>
    return %2, %1, %3, %4 : tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>
  }
}

// ==== zeros_of_two_signs_and_random_numbers_stay_apart
// passes: merge_duplicates
func.func @main(%arg0: tensor<0xi64>) -> (tensor<f32>, tensor<f32>) {
  %0 = stablehlo.constant dense<0.0> : tensor<f32>
  %1 = stablehlo.constant dense<-0.0> : tensor<f32>
  %2 = stablehlo.rng %0, %1, %arg0, distribution = UNIFORM : (tensor<f32>, tensor<f32>, tensor<0xi64>) -> tensor<f32>
  %3 = stablehlo.rng %0, %1, %arg0, distribution = UNIFORM : (tensor<f32>, tensor<f32>, tensor<0xi64>) -> tensor<f32>
  return %2, %3 : tensor<f32>, tensor<f32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<0xi64>) -> (tensor<f32>, tensor<f32>) {
    %0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = stablehlo.constant dense<-0.000000e+00> : tensor<f32>
    %2 = stablehlo.rng %0, %1, %arg0, distribution = UNIFORM : (tensor<f32>, tensor<f32>, tensor<0xi64>) -> tensor<f32>
    %3 = stablehlo.rng %0, %1, %arg0, distribution = UNIFORM : (tensor<f32>, tensor<f32>, tensor<0xi64>) -> tensor<f32>
    return %2, %3 : tensor<f32>, tensor<f32>
  }
}

// ==== one_branch_does_not_serve_another
// passes: merge_duplicates
func.func @main(%arg0: tensor<f32>, %arg1: tensor<i32>) -> (tensor<f32>, tensor<f32>) {
  %0 = stablehlo.abs %arg0 : tensor<f32>
  %1 = "stablehlo.case"(%arg1) ({
    %2 = stablehlo.abs %arg0 : tensor<f32>
    %3 = stablehlo.sine %2 : tensor<f32>
    stablehlo.return %3 : tensor<f32>
  }, {
    %2 = stablehlo.sine %0 : tensor<f32>
    stablehlo.return %2 : tensor<f32>
  }) : (tensor<i32>) -> tensor<f32>
  %4 = stablehlo.sine %0 : tensor<f32>
  return %1, %4 : tensor<f32>, tensor<f32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<f32>, %arg1: tensor<i32>) -> (tensor<f32>, tensor<f32>) {
    %0 = stablehlo.abs %arg0 : tensor<f32>
    %1 = "stablehlo.case"(%arg1) ({
      %2 = stablehlo.sine %0 : tensor<f32>
      stablehlo.return %2 : tensor<f32>
    }, {
      %3 = stablehlo.sine %0 : tensor<f32>
      stablehlo.return %3 : tensor<f32>
    }) : (tensor<i32>) -> tensor<f32>
    %4 = stablehlo.sine %0 : tensor<f32>
    return %1, %4 : tensor<f32>, tensor<f32>
  }
}

// ==== a_composite_that_is_a_chlo_op_becomes_it
// passes: inline_calls
func.func @main(%x: tensor<3xf32>, %n: tensor<i32>) -> (tensor<2xf32>, tensor<i32>) {
  %0 = stablehlo.composite "chlo.erf" %x {decomposition = @floats} : (tensor<3xf32>) -> tensor<3xf32>
  %1:2 = stablehlo.composite "chlo.top_k" %0 {composite_attributes = {k = 2 : i64}, decomposition = @top} : (tensor<3xf32>) -> (tensor<2xf32>, tensor<2xi32>)
  %2 = stablehlo.composite "chlo.erf" %n {decomposition = @integers} : (tensor<i32>) -> tensor<i32>
  return %1#0, %2 : tensor<2xf32>, tensor<i32>
}
func.func private @floats(%x: tensor<3xf32>) -> tensor<3xf32> {
  return %x : tensor<3xf32>
}
func.func private @top(%x: tensor<3xf32>) -> (tensor<2xf32>, tensor<2xi32>) {
  %0 = stablehlo.iota dim = 0 : tensor<2xf32>
  %1 = stablehlo.iota dim = 0 : tensor<2xi32>
  return %0, %1 : tensor<2xf32>, tensor<2xi32>
}
func.func private @integers(%x: tensor<i32>) -> tensor<i32> {
  %0 = stablehlo.sign %x : tensor<i32>
  return %0 : tensor<i32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<3xf32>, %arg1: tensor<i32>) -> (tensor<2xf32>, tensor<i32>) {
    %0 = "chlo.erf"(%arg0) : (tensor<3xf32>) -> tensor<3xf32>
    %1:2 = "chlo.top_k"(%0) {k = 2 : i64, is_stable = true} : (tensor<3xf32>) -> (tensor<2xf32>, tensor<2xi32>)
    %2 = stablehlo.sign %arg1 : tensor<i32>
    return %1#0, %2 : tensor<2xf32>, tensor<i32>
  }
}

// ==== a_sum_over_many_short_dimensions_is_done_on_matrices
// passes: merge_dimensions
func.func @main(%x: tensor<2x2x3x2x2x2xf32>, %y: tensor<2x2x2x2x2xf32>) -> (tensor<3xf32>, tensor<2x3x2x2x2x2x2x2x2xf32>) {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [0, 1, 3, 4, 5] x [4, 3, 2, 1, 0], precision = [HIGHEST, HIGHEST] : (tensor<2x2x3x2x2x2xf32>, tensor<2x2x2x2x2xf32>) -> tensor<3xf32>
  %1 = stablehlo.dot_general %x, %y, contracting_dims = [0] x [0] : (tensor<2x2x3x2x2x2xf32>, tensor<2x2x2x2x2xf32>) -> tensor<2x3x2x2x2x2x2x2x2xf32>
  return %0, %1 : tensor<3xf32>, tensor<2x3x2x2x2x2x2x2x2xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<2x2x3x2x2x2xf32>, %arg1: tensor<2x2x2x2x2xf32>) -> (tensor<3xf32>, tensor<2x3x2x2x2x2x2x2x2xf32>) {
    %0 = stablehlo.transpose %arg0, dims = [2, 0, 1, 3, 4, 5] : (tensor<2x2x3x2x2x2xf32>) -> tensor<3x2x2x2x2x2xf32>
    %1 = stablehlo.reshape %0 : (tensor<3x2x2x2x2x2xf32>) -> tensor<1x3x32xf32>
    %2 = stablehlo.transpose %arg1, dims = [4, 3, 2, 1, 0] : (tensor<2x2x2x2x2xf32>) -> tensor<2x2x2x2x2xf32>
    %3 = stablehlo.reshape %2 : (tensor<2x2x2x2x2xf32>) -> tensor<1x1x32xf32>
    %4 = stablehlo.dot_general %1, %3, batching_dims = [0] x [0], contracting_dims = [2] x [2], precision = [HIGHEST, HIGHEST] : (tensor<1x3x32xf32>, tensor<1x1x32xf32>) -> tensor<1x3x1xf32>
    %5 = stablehlo.reshape %4 : (tensor<1x3x1xf32>) -> tensor<3xf32>
    %6 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [0] x [0] : (tensor<2x2x3x2x2x2xf32>, tensor<2x2x2x2x2xf32>) -> tensor<2x3x2x2x2x2x2x2x2xf32>
    return %5, %6 : tensor<3xf32>, tensor<2x3x2x2x2x2x2x2x2xf32>
  }
}
