// SPDX-License-Identifier: MIT
// Spellings that MLIR's own parser takes, though its printer does not write them all.

// ==== a_constant_of_any_dialect
func.func @main() {
  %0 = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %1 = sdy.constant {note = "first"} dense<3> : tensor<2xi8>
  %2 = chlo.constant dense<true> : tensor<i1>
  %3 = "arith.constant"() <{value = dense<4> : tensor<i32>}> : () -> tensor<i32>
  %4 = "sdy.constant"() {value = dense<5> : tensor<i32>} : () -> tensor<i32>
  return
}
// ---- gives
module {
  func.func @main() {
    %0 = stablehlo.constant dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>
    %1 = stablehlo.constant {note = "first"} dense<3> : tensor<2xi8>
    %2 = chlo.constant dense<true> : tensor<i1>
    %3 = stablehlo.constant dense<4> : tensor<i32>
    %4 = stablehlo.constant dense<5> : tensor<i32>
    return
  }
}

// ==== a_constant_that_goes_on_generically
#properties = {value = dense<3> : tensor<i32>}
func.func @main() {
  %0 = stablehlo.constant() <{value = dense<[1.0, - 2.0]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %1 = stablehlo.constant() {value = dense<2> : tensor<i32>} : () -> tensor<i32>
  %2 = stablehlo.constant() <#properties> {note} : () -> tensor<i32>
  %3 = "stablehlo.constant"() <#properties> : () -> tensor<i32>
  return
}
// ---- gives
module {
  func.func @main() {
    %0 = stablehlo.constant dense<[1.000000e+00, -2.000000e+00]> : tensor<2xf32>
    %1 = stablehlo.constant dense<2> : tensor<i32>
    %2 = stablehlo.constant {note} dense<3> : tensor<i32>
    %3 = stablehlo.constant dense<3> : tensor<i32>
    return
  }
}

// ==== a_constant_whose_type_comes_first
func.func @main() {
  %0 = stablehlo.constant dense<tensor<2x1xf32> : [[1.5 : f32], [2.0 : f32]]>
  %1 = stablehlo.constant dense<tensor<3xi8> : 7 : i8>
  return
}
// ---- gives
module {
  func.func @main() {
    %0 = stablehlo.constant dense<[[1.500000e+00], [2.000000e+00]]> : tensor<2x1xf32>
    %1 = stablehlo.constant dense<7> : tensor<3xi8>
    return
  }
}

// ==== a_sparse_constant
func.func @main() {
  %0 = stablehlo.constant sparse<[[0]], [1.0]> : tensor<2xf32>
  return
}
// ---- fails: sparse<...> is not supported

// ==== a_constant_that_is_no_tensor
func.func @main() {
  %0 = arith.constant 1 : i32
  return
}
// ---- fails: expected a value such as dense<1.0> : tensor<f32>

// ==== commas_after_the_last_item
func.func @main(%x: tensor<1x2x1xf32>, %k: tensor<1x1x1xf32>, %p: tensor<i1>, %zero: tensor<f32>) {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {reverse = [true], pad = [[0, 0]], stride = [1],} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x2x1xf32>, tensor<1x1x1xf32>) -> tensor<1x2x1xf32>
  %1 = stablehlo.while(%q = %p,) : tensor<i1> cond {
    stablehlo.return %q : tensor<i1>
  } do {
    stablehlo.return %q : tensor<i1>
  }
  %2 = stablehlo.reduce(%x init: %zero), applies stablehlo.add across dimensions = [1] : (tensor<1x2x1xf32>, tensor<f32>) -> tensor<1x1xf32>
  return
}
// ---- gives
module {
  func.func @main(%arg0: tensor<1x2x1xf32>, %arg1: tensor<1x1x1xf32>, %arg2: tensor<i1>, %arg3: tensor<f32>) {
    %0 = "stablehlo.convolution"(%arg0, %arg1) {dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, window_strides = array<i64: 1>, lhs_dilation = array<i64: 1>, rhs_dilation = array<i64: 1>, window_reversal = array<i1: true>, feature_group_count = 1 : i64, batch_group_count = 1 : i64, padding = dense<[[0, 0]]> : tensor<1x2xi64>} : (tensor<1x2x1xf32>, tensor<1x1x1xf32>) -> tensor<1x2x1xf32>
    %1 = "stablehlo.while"(%arg2) ({
    ^bb0(%arg4: tensor<i1>):
      stablehlo.return %arg4 : tensor<i1>
    }, {
    ^bb0(%arg5: tensor<i1>):
      stablehlo.return %arg5 : tensor<i1>
    }) : (tensor<i1>) -> tensor<i1>
    %2 = stablehlo.reduce(%arg0 init: %arg3) applies stablehlo.add across dimensions = [1] : (tensor<1x2x1xf32>, tensor<f32>) -> tensor<1x1xf32>
    return
  }
}

// ==== a_comma_after_the_last_dimension
func.func @main(%x: tensor<2xf32>) {
  %0 = stablehlo.reverse %x, dims = [0,] : tensor<2xf32>
  return
}
// ---- fails: expected an integer, found ']'

// ==== integers_in_hexadecimal_and_keywords_by_alias
#order = array<i64: 0x1, 0>
#first = 0 : i64
func.func @main(%x: tensor<2x16xf32>) {
  %0 = stablehlo.slice %x [0:2, 0x8:0x10:0x2] : (tensor<2x16xf32>) -> tensor<2x4xf32>
  %1 = stablehlo.transpose %x, dims = #order : (tensor<2x16xf32>) -> tensor<16x2xf32>
  %2 = stablehlo.concatenate %x, %x, dim = #first : (tensor<2x16xf32>, tensor<2x16xf32>) -> tensor<4x16xf32>
  %3 = stablehlo.compare #stablehlo<comparison_direction LT>, %x, %x : (tensor<2x16xf32>, tensor<2x16xf32>) -> tensor<2x16xi1>
  return
}
// ---- gives
module {
  func.func @main(%arg0: tensor<2x16xf32>) {
    %0 = stablehlo.slice %arg0 [0:2, 8:16:2] : (tensor<2x16xf32>) -> tensor<2x4xf32>
    %1 = stablehlo.transpose %arg0, dims = [1, 0] : (tensor<2x16xf32>) -> tensor<16x2xf32>
    %2 = stablehlo.concatenate %arg0, %arg0, dim = 0 : (tensor<2x16xf32>, tensor<2x16xf32>) -> tensor<4x16xf32>
    %3 = stablehlo.compare LT, %arg0, %arg0, FLOAT : (tensor<2x16xf32>, tensor<2x16xf32>) -> tensor<2x16xi1>
    return
  }
}

// ==== aliases_within_a_type
!real = f32
!number = complex<!real>
#bounds = #stablehlo.bounds<8>
func.func @main(%x: tensor<2x!real>, %z: tensor<?x!number, #bounds>, %t: !stablehlo<token>) attributes {scale = 0.5 : !real} {
  return
}
// ---- gives
module {
  func.func @main(%arg0: tensor<2xf32>, %arg1: tensor<?xcomplex<f32>, #stablehlo.bounds<8>>, %arg2: !stablehlo.token) attributes {scale = 5.000000e-01 : f32} {
    return
  }
}

// ==== a_structure_within_its_dialects_brackets
func.func @main(%x: tensor<2xf32>) {
  %0 = "stablehlo.dot_general"(%x, %x) {dot_dimension_numbers = #stablehlo<dot<rhs_contracting_dimensions = [0], lhs_contracting_dimensions = [0]>>, precision_config = [#stablehlo<precision HIGH>]} : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
  return
}
// ---- gives
module {
  func.func @main(%arg0: tensor<2xf32>) {
    %0 = stablehlo.dot_general %arg0, %arg0, contracting_dims = [0] x [0], precision = [HIGH] : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
    return
  }
}

// ==== attributes_that_mean_nothing_here
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> attributes {a = "text" : i32, b = @outer::@inner, c = [sparse<[[0]], [1]> : tensor<2xi32>], d = distinct[0]<unit>} {
  func.return {last} %x : tensor<2xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<2xf32>) -> tensor<2xf32> attributes {a = "text", b = @outer::@inner, c = [sparse<[[0]], [1]> : tensor<2xi32>], d} {
    return %arg0 {last} : tensor<2xf32>
  }
}

// ==== labels_and_declarations
module {
^module:
  func.func private @declared(tensor<f32> {my.note}) -> tensor<f32>
  "func.func"() <{function_type = () -> (), sym_name = "also_declared", sym_visibility = "private"}> ({}) : () -> ()
  func.func @main(tensor<f32> {jax.buffer_donor = true}) -> tensor<f32> {
  ^entry(%x: tensor<f32>):
    return %x : tensor<f32>
  }
}
// ---- gives
module {
  func.func @main(%arg0: tensor<f32> {jax.buffer_donor = true}) -> tensor<f32> {
    return %arg0 : tensor<f32>
  }
}

// ==== a_block_that_differs_from_its_function
func.func @main(tensor<f32>) {
^entry(%x: tensor<i32>):
  return
}
// ---- fails: the arguments of @main and of its block differ

// ==== a_call_of_what_is_only_declared
func.func private @declared()
func.func @main() {
  call @declared() : () -> ()
  return
}
// ---- fails: there is no function @declared with a body

// ==== casts_and_shardys_marks
// passes: inline_calls partition normalize
#mesh = #sdy.mesh<["y"=1]>
module {
  sdy.mesh @mesh = #sdy.mesh<["x"=1]>
  sdy.mesh @other = #mesh
  func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
    %0 = tensor.cast %x : tensor<2xf32> to tensor<2xf32>
    %1 = builtin.unrealized_conversion_cast %0 : tensor<2xf32> to tensor<2xf32>
    %2 = sdy.propagation_barrier %1 allowed_direction=FORWARD : tensor<2xf32>
    %3 = sdy.sharding_constraint %2 <@other, [{"y"}]> : tensor<2xf32>
    %4 = sdy.reshard %3 <@mesh, [{"x"}]> : tensor<2xf32>
    %5 = sdy.named_computation<"inner">(%4) (%y: tensor<2xf32>) {
      %6 = stablehlo.negate %y : tensor<2xf32>
      sdy.return {last} %6 : tensor<2xf32>
    } : (tensor<2xf32>) -> tensor<2xf32>
    return %5 : tensor<2xf32>
  }
}
// ---- gives
module attributes {mhlo.spmd_output_sharding = "{replicated}", mhlo.spmd_parameters_shardings = ["{replicated}"]} {
  func.func @main(%arg0: tensor<2xf32>) -> tensor<2xf32> {
    %0 = stablehlo.negate %arg0 : tensor<2xf32>
    return %0 : tensor<2xf32>
  }
}

// ==== a_cast_to_another_element_type
func.func @main(%x: tensor<2xf32>) {
  %0 = builtin.unrealized_conversion_cast %x : tensor<2xf32> to tensor<2xi32>
  return
}
// ---- fails: is tensor<2xi32>, expected tensor<2xf32>

// ==== the_fields_of_mesh_axes_in_any_order
module attributes {mhlo.num_replicas = 4 : i32} {
  func.func @main(%x: tensor<1xf32>) {
    %0 = "stablehlo.all_gather"(%x) {all_gather_dim = 0 : i64, replica_groups = #stablehlo.replica_group_mesh_axes<axes = [#stablehlo.axis_ref<sub_axis_info = (1)2, name = "x">], mesh = #stablehlo.mesh<axes = [#stablehlo.mesh_axis<size = 4, name = "x">]>>} : (tensor<1xf32>) -> tensor<2xf32>
    %1 = "stablehlo.all_gather"(%x) {all_gather_dim = 0 : i64, replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @later, axes = [#stablehlo.axis_ref<name = "b">]>} : (tensor<1xf32>) -> tensor<2xf32>
    return
  }
  sdy.mesh @later = <["a"=2, "b"=2]>
}
// ---- gives
module attributes {mhlo.num_replicas = 4 : i32} {
  sdy.mesh @later = <["a"=2, "b"=2]>
  func.func @main(%arg0: tensor<1xf32>) {
    %0 = "stablehlo.all_gather"(%arg0) {all_gather_dim = 0 : i64, replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>} : (tensor<1xf32>) -> tensor<2xf32>
    %1 = "stablehlo.all_gather"(%arg0) {all_gather_dim = 0 : i64, replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>} : (tensor<1xf32>) -> tensor<2xf32>
    return
  }
}
