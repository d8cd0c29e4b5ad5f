// SPDX-License-Identifier: MIT
// The passes of tune/. tests/programs/loops.py checks the values that they give.

// ==== a_slice_of_a_formula_is_a_formula_of_slices
// passes: lower narrow_windows fold merge_duplicates remove_dead_code
func.func @main(%x: tensor<9x4xf32>, %row: tensor<4xf32>) -> tensor<2x4xf32> {
  %rows = stablehlo.broadcast_in_dim %row, dims = [1] : (tensor<4xf32>) -> tensor<9x4xf32>
  %sum = stablehlo.add %x, %rows : tensor<9x4xf32>
  %both = stablehlo.concatenate %x, %sum, dim = 0 : (tensor<9x4xf32>, tensor<9x4xf32>) -> tensor<18x4xf32>
  %part = stablehlo.slice %both [11:13, 0:4] : (tensor<18x4xf32>) -> tensor<2x4xf32>
  return %part : tensor<2x4xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<9x4xf32>, %arg1: tensor<4xf32>) -> tensor<2x4xf32> {
    %0 = vtpu.window %arg0, starts = [2, 0], dims = [0, 1], steps = [1, 1] : (tensor<9x4xf32>) -> tensor<2x4xf32>
    %1 = vtpu.window %arg1, starts = [0], dims = [-1, 0], steps = [0, 1] : (tensor<4xf32>) -> tensor<2x4xf32>
    %2 = stablehlo.add %0, %1 : tensor<2x4xf32>
    return %2 : tensor<2x4xf32>
  }
}

// ==== a_counter_needs_no_clamp_and_a_select_touches_one_element
// passes: lower narrow_windows fold merge_duplicates remove_dead_code narrow_ranges fold merge_duplicates remove_dead_code keep_in_place fold merge_duplicates remove_dead_code
func.func @main(%first: tensor<50xf32>, %v: tensor<1xf32>, %p: tensor<i1>) -> tensor<50xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %turns = stablehlo.constant dense<50> : tensor<i32>
  %end:2 = stablehlo.while(%i = %zero, %x = %first) : tensor<i32>, tensor<50xf32>
  cond {
    %goes = stablehlo.compare LT, %i, %turns : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes : tensor<i1>
  } do {
    %changed = stablehlo.dynamic_update_slice %x, %v, %i : (tensor<50xf32>, tensor<1xf32>, tensor<i32>) -> tensor<50xf32>
    %next = stablehlo.select %p, %changed, %x : tensor<i1>, tensor<50xf32>
    %j = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %j, %next : tensor<i32>, tensor<50xf32>
  }
  return %end#1 : tensor<50xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<50xf32>, %arg1: tensor<1xf32>, %arg2: tensor<i1>) -> tensor<50xf32> {
    %0 = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.constant dense<1> : tensor<i32>
    %2 = stablehlo.constant dense<50> : tensor<i32>
    %3:2 = "stablehlo.while"(%0, %arg0) ({
    ^bb0(%arg3: tensor<i32>, %arg4: tensor<50xf32>):
      %4 = stablehlo.compare LT, %arg3, %2, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %4 : tensor<i1>
    }, {
    ^bb0(%arg5: tensor<i32>, %arg6: tensor<50xf32>):
      %5 = stablehlo.convert %arg5 : (tensor<i32>) -> tensor<i64>
      %6 = vtpu.window %arg2, starts = [], dims = [-1], steps = [0] : (tensor<i1>) -> tensor<1xi1>
      %7 = vtpu.window %arg6, %5, starts = [-9223372036854775808], dims = [0], steps = [1] : (tensor<50xf32>, tensor<i64>) -> tensor<1xf32>
      %8 = stablehlo.select %6, %arg1, %7 : (tensor<1xi1>, tensor<1xf32>, tensor<1xf32>) -> tensor<1xf32>
      %9 = vtpu.update %arg6, %8, %5, starts = [-9223372036854775808], dims = [0], steps = [1] : (tensor<50xf32>, tensor<1xf32>, tensor<i64>) -> tensor<50xf32>
      %10 = stablehlo.add %arg5, %1 : tensor<i32>
      stablehlo.return %10, %9 : tensor<i32>, tensor<50xf32>
    }) : (tensor<i32>, tensor<50xf32>) -> (tensor<i32>, tensor<50xf32>)
    return %3#1 : tensor<50xf32>
  }
}

// ==== a_small_array_is_carried_as_scalars_and_its_factor_is_hoisted
// passes: lower fold merge_duplicates remove_dead_code hoist_work split_small_arrays fold merge_duplicates remove_dead_code hoist_work
func.func @main(%first: tensor<2xf32>, %v: tensor<2xf32>) -> tensor<2xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %turns = stablehlo.constant dense<50> : tensor<i32>
  %end:2 = stablehlo.while(%i = %zero, %x = %first) : tensor<i32>, tensor<2xf32>
  cond {
    %goes = stablehlo.compare LT, %i, %turns : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes : tensor<i1>
  } do {
    %factor = stablehlo.exponential %v : tensor<2xf32>
    %turned = stablehlo.reverse %x, dims = [0] : tensor<2xf32>
    %next = stablehlo.multiply %turned, %factor : tensor<2xf32>
    %j = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %j, %next : tensor<i32>, tensor<2xf32>
  }
  return %end#1 : tensor<2xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<2xf32>, %arg1: tensor<2xf32>) -> tensor<2xf32> {
    %0 = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.constant dense<1> : tensor<i32>
    %2 = stablehlo.constant dense<50> : tensor<i32>
    %3 = stablehlo.exponential %arg1 : tensor<2xf32>
    %4 = vtpu.window %arg0, starts = [0], dims = [], steps = [] : (tensor<2xf32>) -> tensor<f32>
    %5 = vtpu.window %arg0, starts = [1], dims = [], steps = [] : (tensor<2xf32>) -> tensor<f32>
    %6 = vtpu.window %3, starts = [0], dims = [], steps = [] : (tensor<2xf32>) -> tensor<f32>
    %7 = vtpu.window %3, starts = [1], dims = [], steps = [] : (tensor<2xf32>) -> tensor<f32>
    %8:3 = "stablehlo.while"(%0, %4, %5) ({
    ^bb0(%arg2: tensor<i32>, %arg3: tensor<f32>, %arg4: tensor<f32>):
      %9 = stablehlo.compare LT, %arg2, %2, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %9 : tensor<i1>
    }, {
    ^bb0(%arg5: tensor<i32>, %arg6: tensor<f32>, %arg7: tensor<f32>):
      %10 = stablehlo.multiply %arg7, %6 : tensor<f32>
      %11 = stablehlo.multiply %arg6, %7 : tensor<f32>
      %12 = stablehlo.add %arg5, %1 : tensor<i32>
      stablehlo.return %12, %10, %11 : tensor<i32>, tensor<f32>, tensor<f32>
    }) : (tensor<i32>, tensor<f32>, tensor<f32>) -> (tensor<i32>, tensor<f32>, tensor<f32>)
    %13 = vtpu.undefined : tensor<2xf32>
    %14 = vtpu.update %13, %8#1, starts = [0], dims = [], steps = [] : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
    %15 = vtpu.update %14, %8#2, starts = [1], dims = [], steps = [] : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
    return %15 : tensor<2xf32>
  }
}

// ==== independent_turns_leave_no_loop
// passes: lower narrow_windows fold merge_duplicates remove_dead_code narrow_ranges fold merge_duplicates remove_dead_code batch_turns fold merge_duplicates remove_dead_code narrow_windows fold merge_duplicates remove_dead_code
func.func @main(%first: tensor<50xf32>) -> tensor<50xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %turns = stablehlo.constant dense<50> : tensor<i32>
  %end:2 = stablehlo.while(%i = %zero, %x = %first) : tensor<i32>, tensor<50xf32>
  cond {
    %goes = stablehlo.compare LT, %i, %turns : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes : tensor<i1>
  } do {
    %old = stablehlo.dynamic_slice %x, %i, sizes = [1] : (tensor<50xf32>, tensor<i32>) -> tensor<1xf32>
    %new = stablehlo.sine %old : tensor<1xf32>
    %next = stablehlo.dynamic_update_slice %x, %new, %i : (tensor<50xf32>, tensor<1xf32>, tensor<i32>) -> tensor<50xf32>
    %j = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %j, %next : tensor<i32>, tensor<50xf32>
  }
  return %end#1 : tensor<50xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<50xf32>) -> tensor<50xf32> {
    %0 = stablehlo.constant dense<0> : tensor<i64>
    %1 = vtpu.window %arg0, %0, starts = [-9223372036854775808], dims = [-1, 0], steps = [0, 1] : (tensor<50xf32>, tensor<i64>) -> tensor<1x50xf32>
    %2 = stablehlo.sine %1 : tensor<1x50xf32>
    %3 = vtpu.undefined : tensor<50xf32>
    %4 = vtpu.update %3, %2, %0, starts = [-9223372036854775808], dims = [-1, 0], steps = [0, 1] : (tensor<50xf32>, tensor<1x50xf32>, tensor<i64>) -> tensor<50xf32>
    return %4 : tensor<50xf32>
  }
}

// ==== a_stencil_takes_two_turns_at_a_time
// passes: lower fold merge_duplicates remove_dead_code alternate_arrays fold merge_duplicates remove_dead_code
func.func @main(%first: tensor<5000xf32>) -> tensor<5000xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %turns = stablehlo.constant dense<6> : tensor<i32>
  %end:2 = stablehlo.while(%i = %zero, %x = %first) : tensor<i32>, tensor<5000xf32>
  cond {
    %goes = stablehlo.compare LT, %i, %turns : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes : tensor<i1>
  } do {
    %turned = stablehlo.reverse %x, dims = [0] : tensor<5000xf32>
    %next = stablehlo.add %x, %turned : tensor<5000xf32>
    %j = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %j, %next : tensor<i32>, tensor<5000xf32>
  }
  return %end#1 : tensor<5000xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<5000xf32>) -> tensor<5000xf32> {
    %0 = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.constant dense<6> : tensor<i32>
    %2:2 = "stablehlo.while"(%0, %arg0) ({
    ^bb0(%arg1: tensor<i32>, %arg2: tensor<5000xf32>):
      %3 = stablehlo.compare LT, %arg1, %1, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %3 : tensor<i1>
    }, {
    ^bb0(%arg3: tensor<i32>, %arg4: tensor<5000xf32>):
      %4 = vtpu.window %arg4, starts = [4999], dims = [0], steps = [-1] : (tensor<5000xf32>) -> tensor<5000xf32>
      %5 = stablehlo.add %arg4, %4 : tensor<5000xf32>
      %6 = vtpu.window %5, starts = [4999], dims = [0], steps = [-1] : (tensor<5000xf32>) -> tensor<5000xf32>
      %7 = stablehlo.add %5, %6 : tensor<5000xf32>
      %8 = stablehlo.constant dense<2> : tensor<i32>
      %9 = stablehlo.add %arg3, %8 : tensor<i32>
      stablehlo.return %9, %7 : tensor<i32>, tensor<5000xf32>
    }) : (tensor<i32>, tensor<5000xf32>) -> (tensor<i32>, tensor<5000xf32>)
    return %2#1 : tensor<5000xf32>
  }
}

// ==== the_old_array_is_read_before_it_is_updated
// passes: lower fold merge_duplicates remove_dead_code order_updates
func.func @main(%x: tensor<9xf32>, %v: tensor<1xf32>) -> (tensor<9xf32>, tensor<2xf32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %changed = stablehlo.dynamic_update_slice %x, %v, %zero : (tensor<9xf32>, tensor<1xf32>, tensor<i32>) -> tensor<9xf32>
  %old = stablehlo.slice %x [0:2] : (tensor<9xf32>) -> tensor<2xf32>
  return %changed, %old : tensor<9xf32>, tensor<2xf32>
}
// ---- gives
module {
  func.func @main(%arg0: tensor<9xf32>, %arg1: tensor<1xf32>) -> (tensor<9xf32>, tensor<2xf32>) {
    %0 = vtpu.window %arg0, starts = [0], dims = [0], steps = [1] : (tensor<9xf32>) -> tensor<2xf32>
    %1 = vtpu.update %arg0, %arg1, starts = [0], dims = [0], steps = [1] : (tensor<9xf32>, tensor<1xf32>) -> tensor<9xf32>
    return %1, %0 : tensor<9xf32>, tensor<2xf32>
  }
}
