// Selects conformance cases, runs them through conformance/runner.c, and reports on each group.
import { f64, type Read, u32 } from '../src/codecs.js';
import * as abi from './abi.js';
import type { Tools } from './module.js';

export interface Selection {
  /** The cases whose description contains each of these. */
  only?: string[];
  /** The i-th of n shards, counted from 1. Shards have few pipelines in common. */
  shard?: [number, number];
  /** This many random cases instead of the suite. */
  random?: number;
  seed?: number;
  /** The few cases for a matrix shape that the planner does not prefer, instead of the suite. */
  shapeOnly?: boolean;
  /** Runs only one node case in this many. */
  nodeStride?: number;
  verbose?: boolean;
}

export interface Report {
  /** By the tier that they force, or `unforced` or `node`. */
  passed: Record<string, number>;
  failures: string[];
}

interface Case extends Omit<Read<typeof abi.case_info>, 'group' | 'description'> {
  index: number;
  group: string;
  description: string;
}

export function listCases({ core, address }: Tools, selection: Selection): Case[] {
  const { random, seed = 1, shapeOnly, only = [], shard = [1, 1], nodeStride = 1 } = selection;
  const length = core.getResult(u32, (count, error) => {
    const fields = { randomCount: random, seed, isShapeOnly: shapeOnly };
    return core.c.anymul_tools_list_cases(
      address,
      core.put(abi.case_selection, fields),
      count,
      error,
    );
  });
  const cases = Array.from({ length }, (_, index) => {
    const info = core.getReturnedStruct(abi.case_info, (result) =>
      core.c.anymul_tools_describe_case(result, index),
    );
    const group = core.heap.readString(info.group);
    return { ...info, index, group, description: info.description.text };
  });
  return cases
    .filter(({ description }) => only.every((text) => description.includes(text)))
    .filter(({ family }) => family % shard[1] === shard[0] - 1)
    .filter(({ isNode }, i) => !isNode || i % nodeStride === 0);
}

/** Generates the shaders of a node case, which Tint validates, without running it. */
export function planNodeCase({ anymul, core }: Tools, { index }: Case): Promise<void> {
  return anymul.backend.compile(() =>
    core.call((error) => core.c.anymul_tools_plan_node_case(index, error)),
  );
}

export async function checkConformance(
  tools: Tools,
  selection: Selection,
  print: (line: string) => void,
): Promise<Report> {
  const cases = listCases(tools, selection);
  const report: Report = { passed: {}, failures: [] };
  for (const group of new Set(cases.map((test) => test.group))) {
    const members = cases.filter((test) => test.group === group);
    let maxError = 0;
    for (const { index, description, tier, isNode } of members) {
      if (selection.verbose) {
        print(description);
      }
      try {
        const rowError = await tools.getResult(f64, (result, error) =>
          tools.core.c.anymul_tools_run_case(index, result, error),
        );
        const category = isNode ? 'node' : tier === 'any' ? 'unforced' : tier;
        report.passed[category] = (report.passed[category] ?? 0) + 1;
        maxError = Math.max(maxError, rowError);
      } catch (error) {
        const failure = `FAILED ${description}\n    ${(error as Error).message}`;
        report.failures.push(failure);
        print(failure);
      }
    }
    const count = String(members.length).padStart(5);
    print(`${group.padEnd(36)}${count} cases, worst error of a row ${maxError.toExponential(1)}`);
  }
  return report;
}
