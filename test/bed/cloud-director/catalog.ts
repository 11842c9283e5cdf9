import { all, attribute, parseXml, textAt } from '../../../src/providers/cloud-director/xml.ts';
import { templateXml } from './documents.ts';
import { type Call, demand, found, type Routes, xmlBody, XMLNS } from './protocol.ts';
import { type Template, template } from './site.ts';
import { accepted, metadataRoutes } from './vapps.ts';

const templateAt = ({ site }: Call, id: string): Template => found(site.templates.find((each) => each.id === id));

const DESCRIPTOR = 'descriptor.ovf';

export const catalog: Routes = {
  'GET /api/vAppTemplate/vappTemplate-([^/]+)': (call, id) => ({ xml: templateXml(call, templateAt(call, id)) }),
  ...metadataRoutes('/api/vAppTemplate/vappTemplate-([^/]+)', templateAt),
  'POST /api/catalog/([^/]+)/action/upload'(call, id) {
    const { site, origin, tasks } = call;
    const into = found(site.catalogs.find((each) => each.id === id && each.isLocal));
    const body = xmlBody(call, 'uploadVAppTemplateParams', 'UploadVAppTemplateParams');
    const name = attribute(body, 'name');
    demand(
      !site.templates.some((each) => each.catalog === into.name && each.name === name),
      `${name} exists.`,
      'DUPLICATE_NAME',
    );
    const made = template(name, { catalog: into.name, description: textAt(body, 'Description'), datasource: 'OVF' });
    const complete = new Promise<void>((done) => {
      const task = tasks.start('vdcUploadOvfContents', [made.id], () => complete.then(() => delete made.upload));
      made.upload = { task: task.id, files: new Map([[DESCRIPTOR, { size: -1, received: 0 }]]), done };
    });
    site.templates.push(made);
    const entity = `<Entity href="${origin}/api/vAppTemplate/vappTemplate-${made.id}"/>`;
    return {
      status: 201,
      xml: `<CatalogItem ${XMLNS} href="${origin}/api/catalogItem/${made.id}">${entity}</CatalogItem>`,
    };
  },
  'PUT /transfer/([^/]+)/(.+)'(call, id, name) {
    const { files, done } = found(templateAt(call, id).upload);
    const file = found(files.get(name));
    if (name === DESCRIPTOR) {
      const references = all(parseXml(call.body.toString()), 'References/File');
      demand(references.length > 0, 'The descriptor is no OVF envelope.');
      file.size = call.body.length;
      for (const each of references)
        files.set(attribute(each, 'href'), { size: Number(attribute(each, 'size')), received: 0 });
    } else {
      const range = `bytes ${file.received}-${file.received + call.body.length - 1}/${file.size}`;
      demand(call.headers['content-range'] === range, `The content range must be ${range}.`);
    }
    file.received += call.body.length;
    if ([...files.values()].every(({ size, received }) => size === received)) done();
    return {};
  },
  'POST /api/task/([^/]+)/action/cancel'({ tasks }, id) {
    tasks.get(id).status = 'aborted';
    return { status: 204 };
  },
  'DELETE /api/vAppTemplate/vappTemplate-([^/]+)'(call, id) {
    const doomed = templateAt(call, id);
    return accepted(
      call,
      'vdcDeleteTemplate',
      [id],
      () => (call.site.templates = call.site.templates.filter((each) => each !== doomed)),
    );
  },
};
