import { lookup } from 'node:dns';
import type { LookupFunction } from 'node:net';
import { SlipwayError } from '../../model/error.ts';
import { isMetadataAddress } from '../../util/metadata-address.ts';

export const fenced = (host: string): SlipwayError =>
  new SlipwayError(`${host} is the address of a cloud's metadata service, which a spec may not ask here.`, {
    code: 'SPEC_CONFINED',
    fix: 'Name another server.',
    badInput: true,
  });

/** Judges the very addresses that are then dialled, so a name cannot change in between. */
export const fencedLookup: LookupFunction = (name, options, done) =>
  lookup(name, options, (error, found, family) => {
    const addresses = [found ?? []].flat().map((each) => (typeof each === 'string' ? each : each.address));
    done(addresses.some(isMetadataAddress) ? fenced(name) : error, found, family);
  });
