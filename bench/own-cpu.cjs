// Preloaded into a command: at its end, writes down the CPU time of the process and of the programs that it waited for.
const { readFileSync, writeFileSync } = require('node:fs');

process.on('exit', () => {
  const ticks = readFileSync('/proc/self/stat', 'utf8').split(') ')[1].split(' ').slice(11, 15).map(Number);
  const [own, children] = [ticks[0] + ticks[1], ticks[2] + ticks[3]].map((sum) => sum / 100);
  writeFileSync(process.env.BENCH_CPU_FILE, JSON.stringify({ own, children }));
});
