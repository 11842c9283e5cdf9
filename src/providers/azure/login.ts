import {
  ClientCertificateCredential,
  ClientSecretCredential,
  DefaultAzureCredential,
  type TokenCredential,
  WorkloadIdentityCredential,
} from '@azure/identity';
import type { HttpClient } from '@azure/core-rest-pipeline';
import { optionalCredential } from '../../guest/credentials.ts';
import { SlipwayError } from '../../model/error.ts';
import { boundsOf } from '../../util/confined.ts';
import type { ProviderContext } from '../provider.ts';
import { AZURE, FIELD, type Settings } from './settings.ts';

export interface Principal {
  readonly tenantId: string | undefined;
  readonly clientId: string | undefined;
  readonly secret: string | undefined;
}

export async function principalOf(context: ProviderContext, { spec }: Settings): Promise<Principal> {
  return {
    tenantId: spec.tenantId ?? (context.env.AZURE_TENANT_ID?.trim() || undefined),
    clientId: spec.clientId ?? (context.env.AZURE_CLIENT_ID?.trim() || undefined),
    secret: await optionalCredential(context, spec.clientSecret, 'AZURE_CLIENT_SECRET'),
  };
}

/**
 * Azure's usual order: a secret, a certificate, a federated token, and only with none of them a managed identity or a
 * developer's tools. A credential that is given and refused is thus an error, and no reason to try another.
 */
export async function credentialOf(
  context: ProviderContext,
  settings: Settings,
  httpClient: HttpClient,
): Promise<TokenCredential> {
  const { tenantId, clientId, secret } = await principalOf(context, settings);
  const { authority: authorityHost, privateAuthority: disableInstanceDiscovery } = settings.cloud;
  const common = { authorityHost, disableInstanceDiscovery };
  const options = { ...common, httpClient, retryOptions: { maxRetries: 0 } };
  const ids = (): [tenantId: string, clientId: string] => {
    if (tenantId && clientId) return [tenantId, clientId];
    const [field, variable] = tenantId ? ['clientId', 'AZURE_CLIENT_ID'] : ['tenantId', 'AZURE_TENANT_ID'];
    throw new SlipwayError(`There is a credential for Azure, but ${FIELD}.${field} is not set.`, {
      code: 'PROVIDER_SETTING_MISSING',
      subject: AZURE,
      fix: `Set it, or export ${variable}.`,
    });
  };
  const {
    AZURE_CLIENT_CERTIFICATE_PATH: certificatePath,
    AZURE_CLIENT_CERTIFICATE_PASSWORD: certificatePassword,
    AZURE_FEDERATED_TOKEN_FILE: tokenFilePath,
  } = context.env;
  if (secret) return new ClientSecretCredential(...ids(), secret, options);
  if (certificatePath)
    return new ClientCertificateCredential(...ids(), { certificatePath, certificatePassword }, options);
  if (tokenFilePath) {
    const [tenant, client] = ids();
    return new WorkloadIdentityCredential({ ...options, tenantId: tenant, clientId: client, tokenFilePath });
  }
  if (boundsOf(context.env)) {
    throw new SlipwayError(
      'There is no credential for Azure, and the identity of the computer that runs Slipway is not lent.',
      {
        code: 'CREDENTIAL_MISSING',
        subject: AZURE,
        fix: `Set ${FIELD}.clientSecret, or supply AZURE_CLIENT_SECRET.`,
      },
    );
  }
  // With its own HTTP client, which gives up quickly where there is no metadata service.
  return new DefaultAzureCredential({ ...common, tenantId, managedIdentityClientId: clientId });
}
