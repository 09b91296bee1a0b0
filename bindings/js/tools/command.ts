// What the command-line tools share.

export function parseNumbers(option: string, text: string, separator = ','): number[] {
  if (!text.split(separator).every((part) => /^[1-9]\d{0,8}$/.test(part))) {
    throw new Error(`${option} takes positive integers, not '${text}'`);
  }
  return text.split(separator).map(Number);
}

/** Prints the usage for --help, and a failure as one line. It exits, as a live device would not. */
export async function runCommand(usage: string, main: () => Promise<void>): Promise<never> {
  let status = 0;
  try {
    await (process.argv.includes('--help') ? console.log(usage) : main());
  } catch (error) {
    console.error(`anymul: ${(error as Error).message}`);
    status = 1;
  }
  await new Promise((resolve) => process.stdout.write('', resolve));
  process.exit(status);
}
