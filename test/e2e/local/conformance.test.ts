import { providerConformance } from '../../bed/conformance.ts';

providerConformance('local, on Podman', { local: { engine: 'podman' } });
