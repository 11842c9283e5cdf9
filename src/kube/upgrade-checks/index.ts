export { checkDrains } from './drains.ts';
export { checkRemovedApis } from './removed-apis.ts';
export { checkRemovedFlags } from './removed-flags.ts';
export { checkSkew } from './skew.ts';
