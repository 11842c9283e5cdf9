import type { Driver } from '../../guest/driver.ts';
import type { ProviderContext } from '../provider.ts';
import { CloudDirector } from './driver.ts';

export const openDriver = (context: ProviderContext): Driver => new CloudDirector(context);
