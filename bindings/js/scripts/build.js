// Builds the WebAssembly modules of CMakeLists.txt, and writes the abi.ts of each. Needs emcc, cmake
// and slangc on the PATH.
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { writeCodecs } from './abi.js';

/**
 * @typedef {object} Module
 * @property {string} name
 * @property {string} directory of its abi.ts
 * @property {string[]} callers directories: it exports the C functions that their TypeScript calls
 * @property {string} header declares the types
 * @property {string} types
 */

/** @type {Module[]} */
const MODULES = [
  {
    name: 'anymul',
    directory: 'src',
    callers: ['src'],
    header: 'src/backend.h',
    types: `anymul_error anymul_type_info anymul_weights_desc anymul_piece anymul_problem
      anymul_plan_info anymul_gguf_entry anymul_gguf_info anymul_gguf_file anymul_gguf_value
      anymul_node
      anymul_graph_desc anymul_graph_info anymul_dispatch_info anymul_transfer device_properties
      wgsl_binding wgsl_limits bind_group_entry staged_copy`,
  },
  {
    name: 'tools',
    directory: 'tools',
    callers: ['src', 'tools'],
    header: 'tools/entry_points.h',
    types: 'case_selection case_info chain_result device_profile',
  },
];

/** @param {string[]} args */
function runEmcc(...args) {
  const includes = ['-I../../include', '-I../../src', '-I../..'];
  return execFileSync('emcc', ['-std=c11', ...includes, ...args], { encoding: 'utf8' });
}

/** @param {string} directory */
function findCalledFunctions(directory) {
  return fs
    .readdirSync(directory)
    .filter((name) => name.endsWith('.ts'))
    .flatMap(
      (name) =>
        fs.readFileSync(`${directory}/${name}`, 'utf8').match(/(?<=\bc\.)anymul_\w+/g) ?? [],
    );
}

/** @param {Module} module */
function writeInterface({ name, directory, callers, header, types }) {
  const functions = [...new Set(callers.flatMap(findCalledFunctions))].sort();
  const exports = ['malloc', 'free', ...functions].map((each) => `_${each}\n`).join('');
  const exportsPath = `build/${name}_exports.txt`;
  // A newer timestamp would link the module again.
  if (!fs.existsSync(exportsPath) || fs.readFileSync(exportsPath, 'utf8') !== exports) {
    fs.writeFileSync(exportsPath, exports);
  }
  const layouts = runEmcc('-fsyntax-only', '-Xclang', '-fdump-record-layouts-complete', header);
  fs.writeFileSync(
    `${directory}/abi.ts`,
    `// Written by scripts/build.js.
import * as c from '../src/codecs.js';
export type FunctionName = ${functions.map((each) => `'${each}'`).join(' | ')};
${writeCodecs(types.split(/\s+/), layouts, runEmcc('-E', '-P', header))}`,
  );
}

fs.mkdirSync('build', { recursive: true });
MODULES.forEach(writeInterface);
if (!fs.existsSync('build/cmake_install.cmake')) {
  execFileSync('emcmake', ['cmake', '-S.', '-Bbuild', '--log-level=WARNING'], { stdio: 'inherit' });
}
execFileSync('cmake', ['--build', 'build'], { stdio: 'inherit' });

fs.rmSync('dist', { recursive: true, force: true });
fs.copyFileSync('../../LICENSE', 'LICENSE');
for (const { name, directory } of MODULES) {
  fs.cpSync(`build/${name}.wasm`, `dist/${directory}/${name}.wasm`);
}
