package postgres

import "context"

// Cluster is what belongs to a whole server.
type Cluster struct {
	// Version is a number such as 150004.
	Version int
	// Admin is the role that we connect as.
	Admin   string
	Standby bool
	// SeesPasswords is false if Admin may not read the verifiers.
	SeesPasswords bool
	// Encryption and Iterations say how the server would hash a new password.
	Encryption string
	Iterations int

	Roles       map[string]*Role
	Databases   map[string]*Database
	Tablespaces map[string]*Tablespace
}

// Role is a user or a group.
type Role struct {
	OID int64
	// Attributes are by their SQL keywords, such as CREATEDB.
	Attributes      map[string]bool
	ConnectionLimit int
	// ValidUntil is "infinity", "-infinity" or an RFC 3339 time in UTC.
	ValidUntil string
	Verifier   string
	MemberOf   []Membership
	// OwnsIn lists the databases in which it owns objects, and KnownIn those in which anything refers to it.
	OwnsIn, KnownIn []string
}

// Membership is a role's place in another.
type Membership struct{ Role, Grantor string }

// Database is one database of a Cluster.
type Database struct {
	Owner, Encoding, Collate, Ctype, Tablespace string
	ConnectionLimit                             int
	IsTemplate, AllowsConnections               bool
	ACL                                         []Entry
}

// IsInvalid reports whether a DROP DATABASE was interrupted, after which it can only be dropped.
func (d *Database) IsInvalid() bool { return d.ConnectionLimit == -2 }

// Tablespace is a directory that holds tables.
type Tablespace struct {
	Owner, Location string
	// Options are such as "seq_page_cost=2".
	Options []string
	// UsedBy lists the databases that have files in it.
	UsedBy []string
	ACL    []Entry
}

// IsSuperuser reports whether the role that we connect as is one.
func (c *Cluster) IsSuperuser() bool {
	admin := c.Roles[c.Admin]
	return admin != nil && admin.Attributes["SUPERUSER"]
}

// Cluster reads the roles, databases and tablespaces with one psql.
func (c *Client) Cluster(ctx context.Context) (*Cluster, error) {
	return ask[*Cluster](ctx, c, "", `
SELECT has_table_privilege('pg_authid', 'SELECT') AS sees,
  CASE WHEN has_table_privilege('pg_authid', 'SELECT') THEN 'pg_authid' ELSE 'pg_roles' END AS roles \gset
WITH uses AS (
  SELECT refobjid AS role, array_agg(DISTINCT datname) AS known_in,
    array_agg(DISTINCT datname) FILTER (WHERE deptype = 'o' AND classid <> 'pg_default_acl'::regclass) AS owns_in
  FROM pg_shdepend JOIN pg_database d ON d.oid = dbid WHERE refclassid = 'pg_authid'::regclass GROUP BY 1
), memberships AS (
  SELECT member, json_agg(json_build_object('role', pg_get_userbyid(roleid), 'grantor', pg_get_userbyid(grantor))) AS list
  FROM pg_auth_members GROUP BY 1
)
SELECT json_build_object(
  'version', current_setting('server_version_num')::int, 'admin', session_user, 'standby', pg_is_in_recovery(),
  'seesPasswords', :'sees'::bool, 'encryption', current_setting('password_encryption'),
  'iterations', coalesce(current_setting('scram_iterations', true), '4096')::int,
  'roles', (SELECT json_object_agg(rolname, json_build_object(
      'oid', r.oid::bigint, 'connectionLimit', rolconnlimit, 'verifier', CASE WHEN :'sees'::bool THEN rolpassword END,
      'attributes', json_build_object('LOGIN', rolcanlogin, 'SUPERUSER', rolsuper, 'CREATEDB', rolcreatedb, 'CREATEROLE', rolcreaterole,
        'INHERIT', rolinherit, 'REPLICATION', rolreplication, 'BYPASSRLS', rolbypassrls),
      'validUntil', coalesce(to_char(rolvaliduntil AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), rolvaliduntil::text, 'infinity'),
      'memberOf', list, 'ownsIn', owns_in, 'knownIn', known_in))
    FROM :roles r LEFT JOIN uses ON uses.role = r.oid LEFT JOIN memberships ON member = r.oid),
  'databases', (SELECT json_object_agg(datname, json_build_object(
      'owner', pg_get_userbyid(datdba), 'encoding', pg_encoding_to_char(encoding), 'collate', datcollate, 'ctype', datctype,
      'tablespace', spcname, 'connectionLimit', datconnlimit, 'isTemplate', datistemplate, 'allowsConnections', datallowconn,
      'acl', `+entries("coalesce(datacl, acldefault('d', datdba))")+`))
    FROM pg_database JOIN pg_tablespace t ON t.oid = dattablespace),
  'tablespaces', (SELECT json_object_agg(spcname, json_build_object(
      'owner', pg_get_userbyid(spcowner), 'location', pg_tablespace_location(t.oid), 'options', spcoptions,
      'usedBy', CASE WHEN spcname NOT IN ('pg_default', 'pg_global') THEN
        ARRAY(SELECT datname FROM pg_database d WHERE d.oid IN (SELECT pg_tablespace_databases(t.oid)) ORDER BY 1) END,
      'acl', `+entries("coalesce(spcacl, acldefault('t', spcowner))")+`))
    FROM pg_tablespace t))`)
}

// EncodingName returns the server's own name for an encoding, or "" if it knows none such.
func (c *Client) EncodingName(ctx context.Context, alias string) (string, error) {
	return ask[string](ctx, c, "", "SELECT to_json(pg_encoding_to_char(pg_char_to_encoding("+Literal(alias)+")))")
}

// Key names a database, or with a Schema one of its schemas.
type Key struct{ Database, Schema string }

// Expected is a database or a schema that does not exist, and that a block is to create.
type Expected struct{ Template, Owner string }

// Expect notes how something will be created, so that the later blocks of a plan can tell what they will find.
func (c *Client) Expect(key Key, how Expected) { c.expected.Store(key, how) }

// Expected returns what Expect has noted.
func (c *Client) Expected(key Key) (Expected, bool) {
	stored, _ := c.expected.Load(key)
	how, ok := stored.(Expected)
	return how, ok
}
