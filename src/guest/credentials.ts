import type { ProviderContext } from '../providers/provider.ts';
import type { SecretRef } from '../spec/schema.ts';

type Secrets = Pick<ProviderContext, 'env' | 'secret'>;

/** What the spec refers to, or else the first of the variables that is set. A reference that leads nowhere is an error. */
export async function optionalCredential(
  { env, secret }: Secrets,
  reference: SecretRef | undefined,
  ...variables: readonly string[]
): Promise<string | undefined> {
  const variable = variables.find((name) => env[name]);
  return reference ? secret(reference) : variable && env[variable];
}

/** The same, but with none to be had the error names the first variable. */
export const credential = async (
  context: Secrets,
  reference: SecretRef | undefined,
  variable: string,
  ...others: readonly string[]
): Promise<string> =>
  (await optionalCredential(context, reference, variable, ...others)) ?? context.secret({ env: variable });
