export { checkDrains } from './drains.ts';
export { checkRemovedApis } from './removed-apis.ts';
export { checkSkew } from './skew.ts';
