package postgres

import (
	"context"
	"strings"
)

// Public stands for every role. No real role can have this name.
const Public = "public"

// Entry is one privilege that one role has given another.
type Entry struct {
	Grantee, Grantor, Privilege string
	Grantable                   bool
	// Column is "" unless the privilege is on only that column of a table.
	Column string
}

// entries is the SQL for an ACL as a list of Entry.
func entries(acl string) string {
	return `(SELECT json_agg(json_build_object(` + entryFields + `)) FROM aclexplode(nullif(` + acl + `, '{}')))`
}

const entryFields = `'grantee', CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END,
    'grantor', pg_get_userbyid(grantor), 'privilege', privilege_type, 'grantable', is_grantable`

// Object is something that privileges are granted on.
type Object struct {
	Name, Owner string
	// Signature is a function's name with the types of its arguments, such as "add(integer, integer)".
	Signature string
	// SQL names it in a GRANT, after the keyword for its kind.
	SQL string
	ACL []Entry
	// ColumnACL has the privileges on a table's single columns.
	ColumnACL []Entry
}

// Kind is a class of Object.
type Kind struct {
	// Keyword names the class in a GRANT, and Plural in ALTER DEFAULT PRIVILEGES, if it can be there.
	Keyword, Plural string
	InSchema        bool

	privileges string
	// code is the letter of acldefault, and defaultCode that of pg_default_acl.
	code, defaultCode string
	// query selects each object's schema, name, signature, SQL, owner and ACL.
	query string
}

// KindNamed returns the Kind that a grant's `on` stands for.
func KindNamed(name string) Kind {
	const relations = "SELECT relnamespace, relname, '', oid::regclass::text, relowner, relacl FROM pg_class WHERE relkind IN "
	switch name {
	case "database":
		return Kind{Keyword: "DATABASE", privileges: "CONNECT CREATE TEMPORARY"}
	case "tablespace":
		return Kind{Keyword: "TABLESPACE", privileges: "CREATE"}
	case "schema":
		return Kind{Keyword: "SCHEMA", privileges: "USAGE CREATE", code: "n",
			query: "SELECT 0::oid, nspname, '', quote_ident(nspname), nspowner, nspacl FROM pg_namespace"}
	case "language":
		return Kind{Keyword: "LANGUAGE", privileges: "USAGE", code: "l",
			query: "SELECT 0::oid, lanname, '', quote_ident(lanname), lanowner, lanacl FROM pg_language"}
	case "table":
		return Kind{Keyword: "TABLE", Plural: "TABLES", InSchema: true, code: "r", defaultCode: "r",
			privileges: "SELECT INSERT UPDATE DELETE TRUNCATE REFERENCES TRIGGER MAINTAIN", query: relations + "('r', 'p', 'v', 'm', 'f')"}
	case "sequence":
		return Kind{Keyword: "SEQUENCE", Plural: "SEQUENCES", InSchema: true, code: "s", defaultCode: "S",
			privileges: "USAGE SELECT UPDATE", query: relations + "('S')"}
	case "function":
		return Kind{Keyword: "ROUTINE", Plural: "FUNCTIONS", InSchema: true, code: "f", defaultCode: "f", privileges: "EXECUTE",
			query: "SELECT pronamespace, proname, proname || '(' || oidvectortypes(proargtypes) || ')', oid::regprocedure::text, proowner, proacl FROM pg_proc"}
	}
	return Kind{Keyword: "TYPE", Plural: "TYPES", InSchema: true, code: "T", defaultCode: "T", privileges: "USAGE",
		query: `SELECT typnamespace, typname, '', oid::regtype::text, typowner, typacl FROM pg_type t WHERE typtype <> 'm'
      AND NOT EXISTS (SELECT FROM pg_type e WHERE e.oid = t.typelem AND e.typarray = t.oid)
      AND (typrelid = 0 OR (SELECT relkind FROM pg_class WHERE oid = typrelid) = 'c')`}
}

// Privileges lists all that a server of the given version has for the kind.
func (k Kind) Privileges(version int) []string {
	if version < 170000 {
		return strings.Fields(strings.TrimSuffix(k.privileges, "MAINTAIN"))
	}
	return strings.Fields(k.privileges)
}

// Objects lists those of a kind in a schema, or with "" those of a kind that is in none. One psql reads all the
// users' schemas of a database.
func (c *Client) Objects(ctx context.Context, database string, kind Kind, schema string) ([]Object, error) {
	filter := "nspname IS NULL OR nspname !~ '^(pg_|information_schema$)'"
	if strings.HasPrefix(schema, "pg_") || schema == "information_schema" {
		filter = "nspname = " + Literal(schema)
	}
	columns := "NULL"
	if kind.Keyword == "TABLE" {
		columns = `(SELECT json_agg(json_build_object('column', attname, ` + entryFields + `))
      FROM pg_class c JOIN pg_attribute ON attrelid = c.oid, aclexplode(nullif(attacl, '{}'))
      WHERE (relnamespace, relname) = (o.namespace, o.name) AND NOT attisdropped)`
	}
	bySchema, err := ask[map[string][]Object](ctx, c, database, `SELECT coalesce(json_object_agg(schema, list), '{}') FROM (
  SELECT coalesce(nspname, '') AS schema, json_agg(json_build_object('name', name, 'signature', signature, 'sql', sql, 'owner', pg_get_userbyid(owner),
    'columnACL', `+columns+`, 'acl', `+entries("coalesce(acl, acldefault('"+kind.code+"', owner))")+`) ORDER BY sql) AS list
  FROM (`+kind.query+`) o (namespace, name, signature, sql, owner, acl) LEFT JOIN pg_namespace n ON n.oid = namespace
  WHERE `+filter+` GROUP BY 1) s`)
	return bySchema[schema], err
}

// DefaultACL returns the privileges that creator's new objects of a kind are given. With a schema, it has only
// those that are added there to the ones of the whole database.
func (c *Client) DefaultACL(ctx context.Context, database string, kind Kind, creator, schema string) ([]Entry, error) {
	type defaults struct {
		Creator, Schema, Code string
		ACL                   []Entry
	}
	all, err := ask[[]defaults](ctx, c, database, `SELECT coalesce(json_agg(json_build_object('creator', pg_get_userbyid(defaclrole),
    'schema', nspname, 'code', defaclobjtype, 'acl', `+entries("defaclacl")+`)), '[]')
  FROM pg_default_acl LEFT JOIN pg_namespace n ON n.oid = defaclnamespace`)
	for _, d := range all {
		if d.Creator == creator && d.Schema == schema && d.Code == kind.defaultCode {
			return d.ACL, nil
		}
	}
	if schema != "" {
		return nil, err
	}
	return kind.InitialACL(creator), err
}

// PassedOn is a privilege that a role has granted on what it does not own. It goes when that role does.
type PassedOn struct {
	Entry
	On string
}

// PassedOnBy lists what a role has granted to others in a database, or on the databases and tablespaces themselves.
func (c *Client) PassedOnBy(ctx context.Context, database, role string) ([]PassedOn, error) {
	return ask[[]PassedOn](ctx, c, database, `SELECT coalesce(json_agg(json_build_object('on', name, `+entryFields+`) ORDER BY name), '[]') FROM (
    SELECT oid::regclass::text, relowner, relacl FROM pg_class
    UNION ALL SELECT c.oid::regclass::text, relowner, attacl FROM pg_class c JOIN pg_attribute ON attrelid = c.oid WHERE NOT attisdropped
    UNION ALL SELECT oid::regprocedure::text, proowner, proacl FROM pg_proc
    UNION ALL SELECT oid::regtype::text, typowner, typacl FROM pg_type
    UNION ALL SELECT 'schema ' || nspname, nspowner, nspacl FROM pg_namespace
    UNION ALL SELECT 'database ' || datname, datdba, datacl FROM pg_database
    UNION ALL SELECT 'tablespace ' || spcname, spcowner, spcacl FROM pg_tablespace
  ) o (name, owner, acl), aclexplode(nullif(acl, '{}'))
  WHERE grantor = (SELECT oid FROM pg_roles WHERE rolname = `+Literal(role)+`) AND grantor NOT IN (owner, grantee)`)
}

// InitialACL is what PostgreSQL gives a new object.
func (k Kind) InitialACL(owner string) []Entry {
	var acl []Entry
	for _, privilege := range strings.Fields(k.privileges) {
		acl = append(acl, Entry{Grantee: owner, Grantor: owner, Privilege: privilege})
		isPublic := privilege == "CONNECT" || privilege == "TEMPORARY" || privilege == "EXECUTE" || k.Keyword == "TYPE" || k.Keyword == "LANGUAGE"
		if isPublic {
			acl = append(acl, Entry{Grantee: Public, Grantor: owner, Privilege: privilege})
		}
	}
	return acl
}
