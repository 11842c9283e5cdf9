import type { Driver } from '../../guest/driver.ts';
import type { ProviderContext } from '../provider.ts';
import { AzureDriver } from './driver.ts';

export const openDriver = (context: ProviderContext): Driver => new AzureDriver(context);
