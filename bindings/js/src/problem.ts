import type { anymul_problem } from './abi.js';
import { checkArrayClass } from './arrays.js';
import type { Written } from './codecs.js';
import type { Core } from './core.js';
import { requireArgument } from './error.js';
import type { Problem, View } from './types.js';
import { Weights } from './weights.js';

/** @internal The problem as its codec takes it. */
export function describeProblem(
  core: Core,
  problem: Problem<unknown>,
  name = 'problem',
): Written<typeof anymul_problem> {
  requireArgument(problem?.n !== undefined, `${name}.n, the number of tokens, must be given`);
  const weights = problem.weights && Weights.getAddress(problem.weights, core, name);
  return { ...(problem as Problem), weights };
}

export function checkOperandClasses({ w, x, y, ids, ending }: Problem): void {
  const operands = { w, x, y, ids, scales: ending?.scales, bias: ending?.bias };
  for (const [name, operand] of Object.entries<View | undefined>(operands)) {
    const type = name === 'ids' ? 'I32' : (operand?.type ?? 'F32');
    checkArrayClass(`${name}.buffer`, operand?.buffer, type);
  }
}
