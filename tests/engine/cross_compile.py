"""Print the AArch64 assembly of the engine's entry point. It is compiled, but not run."""

import re

from llvmlite import binding

from steadynet.engine.kernels.steps import run_kernel

TRIPLE = "aarch64-unknown-linux-gnu"

if __name__ == "__main__":
    # A dispatcher that was loaded from the cache has no IR.
    dispatcher = run_kernel._compile(run_kernel._make_dispatcher())
    host_ir = dispatcher.inspect_llvm(dispatcher.signatures[0])
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(TRIPLE).create_target_machine(features="+neon")
    module = binding.parse_assembly(re.sub(r'"target-(cpu|features)"="[^"]*"', "", host_ir))
    module.triple = TRIPLE
    module.data_layout = str(machine.target_data)
    module.verify()
    print(machine.emit_assembly(module))
