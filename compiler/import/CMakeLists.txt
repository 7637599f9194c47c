# Adds the importers to rnnvm_compiler.
