package postgres

import "context"

// Catalog is the schemas and extensions of one database.
type Catalog struct {
	// Schemas has the owner of each.
	Schemas    map[string]string
	Extensions map[string]*Extension
	// Available has the extensions whose files are on the server.
	Available map[string]*Available
}

// Available is an extension that could be created.
type Available struct {
	Versions []string
	// Requires are the extensions that its default version needs.
	Requires []string
}

// Extension is one that has been created in a database.
type Extension struct {
	Schema, Version string
	Relocatable     bool
}

// Catalog reads a database's schemas and extensions with one psql.
func (c *Client) Catalog(ctx context.Context, database string) (*Catalog, error) {
	return ask[*Catalog](ctx, c, database, `SELECT json_build_object(
  'schemas', (SELECT json_object_agg(nspname, pg_get_userbyid(nspowner)) FROM pg_namespace),
  'extensions', (SELECT json_object_agg(extname, json_build_object('schema', nspname, 'version', extversion, 'relocatable', extrelocatable))
    FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace),
  'available', (SELECT json_object_agg(name, json_build_object('versions', versions, 'requires', requires)) FROM (
    SELECT name, array_agg(version ORDER BY version) AS versions, json_agg(requires) FILTER (WHERE version = default_version) -> 0 AS requires
    FROM pg_available_extension_versions JOIN pg_available_extensions USING (name) GROUP BY 1) v))`)
}

// Content is something that a DROP would destroy.
type Content struct {
	// What describes it, such as "table public.orders".
	What string
	// Schema is where it is, and Extension the extension that it is or is a part of. Either may be "".
	Schema, Extension string
	// IsExtension means that it is an extension itself, which holds no data.
	IsExtension bool
}

// describe turns a query for (classid, objid, objsubid) into one for a list of Content.
func describe(objects string) string {
	return `SELECT coalesce(json_agg(json_build_object(
    'what', i.type || ' ' || i.identity, 'schema', n.nspname, 'extension', e.extname, 'isExtension', o.classid = 'pg_extension'::regclass)
    ORDER BY i.type <> 'table', i.type, i.identity), '[]')
  FROM (` + objects + `) o (classid, objid, objsubid)
  CROSS JOIN pg_identify_object(o.classid, o.objid, o.objsubid) i
  LEFT JOIN pg_depend part ON (part.classid, part.objid, part.deptype) = (o.classid, o.objid, 'e')
  LEFT JOIN pg_extension e ON e.oid = CASE WHEN o.classid = 'pg_extension'::regclass THEN o.objid ELSE part.refobjid END
  LEFT JOIN pg_namespace n ON quote_ident(n.nspname) = i.schema`
}

// Contents lists what users have put in a database. Of an extension's own objects it has only the tables.
func (c *Client) Contents(ctx context.Context, database string) ([]Content, error) {
	return ask[[]Content](ctx, c, database, describe(`
    SELECT classid, objid, 0 FROM pg_depend d JOIN pg_namespace n ON (refclassid, refobjid) = ('pg_namespace'::regclass, n.oid)
    WHERE deptype = 'n' AND nspname !~ '^pg_(toast_)?temp_' AND objid >= 16384 -- the first id that initdb does not give out
      AND (NOT EXISTS (SELECT FROM pg_depend e WHERE (e.classid, e.objid, e.deptype) = (d.classid, d.objid, 'e'))
        OR (classid = 'pg_class'::regclass AND objid IN (SELECT oid FROM pg_class WHERE relkind = 'r')))
    UNION ALL (SELECT 'pg_largeobject'::regclass, oid, 0 FROM pg_largeobject_metadata LIMIT 10)`))
}

// Dependants lists what uses an extension without being a part of it, and the extension's own tables.
func (c *Client) Dependants(ctx context.Context, database, extension string) ([]Content, error) {
	return ask[[]Content](ctx, c, database, describe(`
    WITH RECURSIVE parts (classid, objid) AS (
      SELECT 'pg_extension'::regclass::oid, oid FROM pg_extension WHERE extname = `+Literal(extension)+`
      UNION SELECT d.classid, d.objid FROM pg_depend d JOIN parts p ON (d.refclassid, d.refobjid) = (p.classid, p.objid)
      WHERE deptype IN ('e', 'i', 'a')
    )
    SELECT d.classid, d.objid, d.objsubid FROM pg_depend d JOIN parts p ON (d.refclassid, d.refobjid) = (p.classid, p.objid)
    WHERE deptype = 'n' AND (d.classid, d.objid) NOT IN (SELECT * FROM parts)
    UNION SELECT classid, objid, 0 FROM parts JOIN pg_class c ON (classid, objid, relkind) = ('pg_class'::regclass, c.oid, 'r')`))
}

// Owned lists what a role owns in a database.
func (c *Client) Owned(ctx context.Context, database, role string) ([]Content, error) {
	return ask[[]Content](ctx, c, database, describe(`
    SELECT classid, objid, 0 FROM pg_shdepend
    WHERE deptype = 'o' AND classid <> 'pg_default_acl'::regclass AND refobjid = (SELECT oid FROM pg_roles WHERE rolname = `+Literal(role)+`)
      AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database())`))
}

// StoredIn lists the tables and indexes of a database that have been put in a tablespace.
func (c *Client) StoredIn(ctx context.Context, database, tablespace string) ([]Content, error) {
	return ask[[]Content](ctx, c, database, describe(`
    SELECT 'pg_class'::regclass::oid, c.oid, 0 FROM pg_class c JOIN pg_tablespace t ON t.oid = reltablespace
    WHERE spcname = `+Literal(tablespace)+` AND relnamespace <> 'pg_toast'::regnamespace`))
}
