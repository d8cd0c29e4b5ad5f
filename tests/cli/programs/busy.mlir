// Takes tanh for ever, of an array too large to stay in VMEM, so each turn goes to memory.
func.func @main() -> tensor<512x256xf32> {
  %go = stablehlo.constant dense<true> : tensor<i1>
  %start = stablehlo.iota dim = 0 : tensor<512x256xf32>
  %end = stablehlo.while(%x = %start) : tensor<512x256xf32>
  cond {
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.tanh %x : tensor<512x256xf32> loc("model.py":7:1)
    stablehlo.return %next : tensor<512x256xf32>
  }
  return %end : tensor<512x256xf32>
}
