// Draws GFLOP/s against n, whose axis is logarithmic.
import type { Speed } from './measurements.js';

const FRAME = { left: 60, right: 700, top: 30, bottom: 275 };

export function formatNumber(value: number): string {
  return value.toLocaleString('en', { maximumSignificantDigits: 3 });
}

function createShape(
  tag: string,
  attributes: Record<string, number | string>,
  text = '',
): SVGElement {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, String(value));
  }
  element.textContent = text;
  return element;
}

/** From zero past `maximum`, in steps of 1, 2 or 5 times a power of ten. */
function listTicks(maximum: number): number[] {
  const power = 10 ** Math.floor(Math.log10(maximum / 5));
  const step = power * ([1, 2, 5].find((factor) => 5 * factor * power >= maximum) ?? 10);
  return Array.from({ length: Math.ceil(maximum / step) + 1 }, (_, i) => i * step);
}

export function drawPlot(svg: Element, tokenCounts: number[], speeds: Speed[]): void {
  const { left, right, top, bottom } = FRAME;
  const ticks = listTicks(Math.max(...speeds.map((speed) => speed.gigaflops)));
  const x = (n: number) =>
    left + ((right - left) * Math.log(n)) / Math.log(Math.max(...tokenCounts));
  const y = (gigaflops: number) => bottom - ((bottom - top) * gigaflops) / Math.max(...ticks);
  svg.replaceChildren(
    ...ticks.flatMap((tick) => [
      createShape('line', { x1: left, x2: right, y1: y(tick), y2: y(tick) }),
      createShape(
        'text',
        { x: left - 10, y: y(tick) + 4, 'text-anchor': 'end' },
        formatNumber(tick),
      ),
    ]),
    ...tokenCounts.map((n) =>
      createShape('text', { x: x(n), y: bottom + 20, 'text-anchor': 'middle' }, `${n}`),
    ),
    createShape('text', { x: 0, y: 12 }, 'GFLOP/s'),
    createShape(
      'text',
      { x: (left + right) / 2, y: bottom + 40, 'text-anchor': 'middle' },
      'tokens (n)',
    ),
    createShape('polyline', {
      points: speeds.map(({ n, gigaflops }) => [x(n), y(gigaflops)]).join(' '),
    }),
    ...speeds.map(({ n, gigaflops }) =>
      createShape('circle', { cx: x(n), cy: y(gigaflops), r: 4 }),
    ),
  );
}
