/** Imports point down from the front ends, through operations. Tests may import anything. */
const folders = (...names) => `^src/(${names.join('|')})/`;
const FRONT_ENDS = [folders('cli', 'server', 'console', 'manager', 'compat'), '^src/index\\.ts$'];

const rule = (name, comment, from, to) => ({ name, comment, severity: 'error', from, to });
const only = (name, allowed, comment) =>
  rule(`${name}-imports`, comment, { path: folders(name) }, { path: '^src/', pathNot: folders(name, ...allowed) });

module.exports = {
  forbidden: [
    rule('no-cycles', 'No import cycles.', {}, { circular: true }),
    rule('resolvable', 'Every import must exist.', { path: '^src/' }, { couldNotResolve: true }),
    rule(
      'no-dev-packages',
      'Users do not have them.',
      { path: '^src/' },
      { dependencyTypes: ['npm-dev', 'npm-no-pkg'], dependencyTypesNot: ['type-only'] },
    ),
    rule(
      'no-test-code',
      'The product does not import its tests.',
      { path: '^src/' },
      { path: '^(test|bench|scripts)/' },
    ),
    rule('front-ends-on-top', 'Nothing below imports a front end.', { pathNot: FRONT_ENDS }, { path: FRONT_ENDS }),
    rule(
      'operations-below-front-ends',
      'Only front ends import operations.',
      { pathNot: [...FRONT_ENDS, folders('operations')] },
      { path: folders('operations') },
    ),
    rule('model-imports', 'The model imports nothing.', { path: folders('model') }, { pathNot: folders('model') }),
    only('util', ['model'], 'Helpers are a leaf beside the model.'),
    only('engine', ['model', 'util'], 'The engine knows nothing of Kubernetes or of diagnosis.'),
    only('spec', ['model', 'util'], 'Validating a file loads no provider and no client.'),
    rule(
      'console-in-a-browser',
      "The browser is given only the console's files, so it takes nothing but the API's types from outside.",
      { path: folders('console') },
      { pathNot: [folders('console'), '^src/server/api-types\\.ts$'] },
    ),
    rule(
      'providers-apart',
      'No provider imports another.',
      { path: '^src/providers/([^/]+)/' },
      { path: '^src/providers/[^/]+/', pathNot: '^src/providers/$1/' },
    ),
    rule(
      'providers-without-kubeadm',
      'Providers make machines and know nothing of kubeadm.',
      { path: folders('providers') },
      { path: folders('kubeadm') },
    ),
    rule(
      'pure-parts',
      'Importers and the rules of checks and diagnosis do no I/O.',
      { path: folders('importers', 'diagnosis/rules', 'checks/rules') },
      { path: '^(node:)?(fs|child_process|http|https|dns|tls)(/|$)' },
    ),
    rule(
      'rules-without-collectors',
      'The rules of diagnosis see only the snapshot.',
      { path: folders('diagnosis/rules') },
      { path: folders('diagnosis/collect', 'diagnosis/bundle') },
    ),
    rule(
      'terminal-in-front-ends',
      'Only front ends talk to a terminal.',
      { path: '^src/', pathNot: FRONT_ENDS },
      { path: ['node_modules/(commander|log-update)/', '^(node:)?tty$'] },
    ),
  ],
  options: {
    exclude: { path: '\\.test\\.ts$' },
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'node', 'default', 'types'] },
  },
};
