// SPDX-License-Identifier: MIT
// What format-1-sharded.vtpu was compiled from: a main with tuples, tokens and shardings.
module attributes {mhlo.num_partitions = 4 : i32} {
  sdy.mesh @mesh = <["x"=2, "y"=2]>
  func.func @main(%pair: tuple<!stablehlo.token, tensor<i32>>,
                  %x: tensor<4x6xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"y"}]>})
      -> (tensor<4x6xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"y"}, {"x"}]>},
          tuple<!stablehlo.token, tensor<i32>>) {
    %y = stablehlo.negate %x : tensor<4x6xf32>
    return %y, %pair : tensor<4x6xf32>, tuple<!stablehlo.token, tensor<i32>>
  }
}
