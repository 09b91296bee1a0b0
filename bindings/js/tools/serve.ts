// `npm run example`: serves the example page.
import { fileURLToPath } from 'node:url';
import { serve } from './server.js';

const { origin } = await serve(fileURLToPath(new URL('../..', import.meta.url)));
console.log(`Open ${origin}/example/index.html`);
