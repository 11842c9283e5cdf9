// Adds the library's types to dist/: those of src/index.ts and of what they refer to, and no others.
import { dirname, resolve } from 'node:path';
import ts from 'typescript';

const root = resolve(import.meta.dirname, '..');
const { config } = ts.readConfigFile(resolve(root, 'tsconfig.json'), ts.sys.readFile);
const { options } = ts.parseJsonConfigFileContent(config, ts.sys, root);
const wanted = new Set([resolve(root, 'src/index.ts')]);
const program = ts.createProgram([...wanted], { ...options, emitDeclarationOnly: true, noCheck: true });

for (const file of wanted) {
  const { emitSkipped, diagnostics } = program.emit(program.getSourceFile(file), (path, text) => {
    ts.sys.writeFile(path, text);
    for (const { fileName } of ts.preProcessFile(text).importedFiles) {
      if (fileName.startsWith('.')) wanted.add(resolve(dirname(file), fileName.replace(/\.js$/, '.ts')));
    }
  });
  if (emitSkipped) throw new Error(ts.formatDiagnostics(diagnostics, ts.createCompilerHost(options)));
}
