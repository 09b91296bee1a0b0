// The page's controls. Names from a file only ever become text nodes.
import { Anymul, Model, type ModelTensor, type Weights } from '../src/index.js';
import { generateTensor, measureError, measureSpeed, type Speed } from './measurements.js';
import { drawPlot, formatNumber } from './plot.js';

const TOKEN_COUNTS = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512];
const CHECKED_TOKEN_COUNTS = [1, 32];
const ERROR_BOUND = 1e-3;
const MAX_SAMPLE_SECONDS = 0.5;

function getElement<Type = HTMLElement>(id: string): Type {
  return document.getElementById(id) as Type;
}

const controls = getElement<HTMLFieldSetElement>('controls');
const files = getElement<HTMLInputElement>('file');
const menu = getElement<HTMLSelectElement>('tensor');

/** What each option of the menu stands for. */
let choices: (() => ModelTensor)[] = [];

function showResult(text: string, hasPassed: boolean): void {
  getElement('result').textContent = text;
  getElement('result').className = hasPassed ? 'passed' : 'failed';
}

function showSpeed(speeds: Speed[], { n, seconds, gigaflops, tier }: Speed): void {
  const row = getElement<HTMLTableSectionElement>('rows').insertRow();
  for (const text of [String(n), formatNumber(seconds * 1e6), formatNumber(gigaflops), tier]) {
    row.insertCell().textContent = text;
  }
  drawPlot(getElement('plot'), TOKEN_COUNTS, speeds);
  getElement('speed').hidden = false;
}

/** Locks the controls during `work`, and shows its failure. */
async function runWithStatus(status: string, work: () => Promise<void>): Promise<void> {
  controls.disabled = true;
  getElement('status').textContent = status;
  getElement('result').textContent = '';
  getElement('speed').hidden = true;
  getElement('rows').replaceChildren();
  await work().catch((error: Error) => showResult(error.message, false));
  getElement('status').textContent = '';
  controls.disabled = choices.length === 0;
}

async function listChoices(anymul: Anymul): Promise<void> {
  const side = anymul.info.isSoftware ? 256 : 4096;
  choices = [() => generateTensor(side)];
  menu.replaceChildren(new Option(`Generated: Q4_0, ${side} × ${side}`));
  if (!files.files?.length) {
    return;
  }
  const model = await Model.open(Array.from(files.files));
  for (const { name, type, multiplies, dimensions } of model.entries) {
    if (multiplies && dimensions.length >= 2 && dimensions.length <= 4) {
      choices.push(() => model.tensor(name));
      menu.add(new Option(`${name}: ${type}, ${dimensions.toReversed().join(' × ')}`));
    }
  }
  if (choices.length === 1) {
    throw new Error('This model has no matrix of weights.');
  }
  menu.selectedIndex = 1;
}

async function checkAndMeasure(
  anymul: Anymul,
  tensor: ModelTensor,
  weights: Weights,
): Promise<void> {
  const errors = await Promise.all(
    CHECKED_TOKEN_COUNTS.map((n) => measureError(anymul, tensor, weights, n)),
  );
  const maxError = Math.max(...errors);
  const hasPassed = maxError <= ERROR_BOUND;
  const summary = `the relative error against float64 is ${maxError.toExponential(1)}`;
  showResult(`Check ${hasPassed ? 'passed' : 'failed'}: ${summary}.`, hasPassed);

  const speeds: Speed[] = [];
  for (const n of TOKEN_COUNTS) {
    getElement('status').textContent = `Measuring n = ${n}…`;
    const speed = await measureSpeed(anymul, weights, n);
    speeds.push(speed);
    showSpeed(speeds, speed);
    if (speed.seconds > MAX_SAMPLE_SECONDS) {
      break;
    }
  }
}

async function runSelectedTensor(anymul: Anymul): Promise<void> {
  const tensor = (choices[menu.selectedIndex] as () => ModelTensor)();
  const weights = await anymul.createWeights({ ...tensor, batches: [] }); // the first of a stack
  await checkAndMeasure(anymul, tensor, weights).finally(() => weights.destroy());
}

await runWithStatus('Opening WebGPU…', async () => {
  const anymul = await Anymul.open();
  const { name, bestTier, isSoftware } = anymul.info;
  const warning = isSoftware ? ' It runs on the CPU, so it is slow.' : '';
  getElement('device').textContent = `${name}, with kernels up to the ${bestTier} tier.${warning}`;
  files.onchange = () => runWithStatus('Reading the header…', () => listChoices(anymul));
  getElement('run').onclick = () =>
    runWithStatus('Packing and checking…', () => runSelectedTensor(anymul));
  await listChoices(anymul);
});
