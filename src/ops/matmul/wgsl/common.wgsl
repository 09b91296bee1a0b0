// What every shader starts with. src/backends/wgsl/template.h explains the lines that start with #.
#include arithmetic.wgsl
#include interface.wgsl
#include operands.wgsl
#include address.wgsl
