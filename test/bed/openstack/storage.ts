import { usage } from './nova.ts';
import { type Answer, byId, type Call, filtered, PROJECT, type Route, type State } from './state.ts';

export function glance(state: State): Route[] {
  const list = (call: Call): Answer => {
    const { images, images_links } = state.page(
      'images',
      filtered(state.rows.images, call.query, ['name']),
      call,
      'image',
    );
    return [200, { images, next: images_links?.[0].href.slice(`${state.url}/image`.length) }];
  };
  return [
    ['GET', /^\/v2\/images$/, list],
    ['GET', /^\/v2\/images\/([^/]+)$/, (_, id) => [200, byId(state.rows.images, 'Image', id)]],
  ];
}

export function cinder(state: State): Route[] {
  const limits = (): Answer => {
    const [{ volumes, gigabytes }, { quota }] = [usage(state), state];
    const absolute = {
      maxTotalVolumes: quota.volumes,
      maxTotalVolumeGigabytes: quota.gigabytes,
      totalVolumesUsed: volumes,
      totalGigabytesUsed: gigabytes,
    };
    return [200, { limits: { absolute, rate: [] } }];
  };
  return [
    ['GET', /^\/limits$/, limits],
    [
      'GET',
      /^\/types$/,
      () => [200, { volume_types: state.volumeTypes.map((name) => ({ id: `id-of-${name}`, name })) }],
    ],
    [
      'GET',
      /^\/volumes\/detail$/,
      (call) => [200, state.page('volumes', state.rows.volumes, call, `volume/v3/${PROJECT.id}`)],
    ],
  ];
}
