package salt

import (
	"cmp"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/lang/lazy"
)

var postgresFunctions = stateFunctions{
	"postgres_user.present":       (*state).postgresRole,
	"postgres_user.absent":        func(s *state) { s.addPostgres("postgres_role") },
	"postgres_group.present":      (*state).postgresRole,
	"postgres_group.absent":       func(s *state) { s.addPostgres("postgres_role") },
	"postgres_database.present":   (*state).postgresDatabase,
	"postgres_database.absent":    func(s *state) { s.addPostgres("postgres_database").Set("force", "true") },
	"postgres_schema.present":     (*state).postgresSchema,
	"postgres_schema.absent":      (*state).postgresSchema,
	"postgres_extension.present":  (*state).postgresExtension,
	"postgres_extension.absent":   (*state).postgresExtension,
	"postgres_privileges.present": (*state).postgresPrivileges,
	"postgres_privileges.absent":  (*state).postgresPrivileges,
	"postgres_tablespace.present": (*state).postgresTablespace,
	"postgres_tablespace.absent":  func(s *state) { s.addPostgres("postgres_tablespace") },
}

// settingValue returns a value of the minion's configuration, its grains or its pillar, or None.
func (s *state) settingValue(key string) jinja.Value {
	return s.Invoke("config.get", jinja.Args{List: []jinja.Value{jinja.Str(key), jinja.None}})
}

// setting is settingValue as text, or "".
func (s *state) setting(key string) string {
	if value := s.settingValue(key); jinja.Truth(value) {
		return jinja.Text(value)
	}
	return ""
}

// postgresConnection says how a state reaches its server. An empty field means the usual value.
type postgresConnection struct{ host, port, user, password, database, runAs string }

func (s *state) postgresConnection() postgresConnection {
	c := postgresConnection{
		host:     cmp.Or(s.text("db_host"), s.setting("postgres.host")),
		port:     cmp.Or(s.text("db_port"), s.setting("postgres.port")),
		password: cmp.Or(s.text("db_password"), s.setting("postgres.pass")),
		database: cmp.Or(s.text("maintenance_db"), s.setting("postgres.maintenance_db")),
		runAs:    s.text("user"),
	}
	c.user = cmp.Or(s.text("db_user"), s.setting("postgres.user"), c.runAs)
	if c.runAs == "" && c.password != "" && c.isLocal() { // the socket may still ask who connects
		c.runAs = "postgres"
	}
	return c
}

func (c postgresConnection) isLocal() bool { return c.host == "" || strings.HasPrefix(c.host, "/") }

func (c postgresConnection) expression() hcl.Expr {
	unless := func(usual, value string) hcl.Expr { return hcl.When(value != usual, hcl.Text(value)) }
	runAs := hcl.Text(c.runAs)
	if c.password == "" && c.isLocal() {
		runAs = unless("postgres", c.runAs)
	}
	return hcl.Object(
		hcl.Field{Name: "host", Value: hcl.Text(c.host)},
		hcl.Field{Name: "port", Value: unless("5432", c.port)},
		hcl.Field{Name: "user", Value: unless("postgres", c.user)},
		hcl.Field{Name: "password", Value: hcl.Text(c.password)},
		hcl.Field{Name: "database", Value: unless("postgres", c.database)},
		hcl.Field{Name: "run_as", Value: runAs},
	)
}

// postgresDatabaseName returns the database that the state works in.
func (s *state) postgresDatabaseName() string {
	return cmp.Or(s.postgresConnection().database, "postgres")
}

// postgresServer returns the connection of a block that names its database itself.
func (s *state) postgresServer() hcl.Expr {
	c := s.postgresConnection()
	c.database = ""
	return c.expression()
}

func (s *state) addPostgres(kind string) *hcl.Block {
	return s.add(kind, "name").Set("ensure", s.ensure()).Set("connection", s.postgresConnection().expression())
}

// addPSQL adds a command that runs SQL in a database, unless a query there gives a row. Both know two names, as :a and :b.
func (s *state) addPSQL(word, database, a, b, sql, unless string) {
	c := s.postgresConnection()
	psql := func(text string) string {
		return shell("printf", `%s\n`, text) + " | " + shell("psql", "-XAtqw", "-v", "ON_ERROR_STOP=1", "-v", "a="+a, "-v", "b="+b)
	}
	if c.isLocal() {
		c.runAs = cmp.Or(c.runAs, "postgres")
	}
	block := s.addNext("command", word).
		Set("run", hcl.Script(psql(sql))).
		Set("user", hcl.Text(c.runAs)).
		Set("cwd", `"/"`).
		Set("live", "true").
		Set("env", hcl.Object(
			hcl.Field{Name: "PGHOST", Value: hcl.Text(c.host)},
			hcl.Field{Name: "PGPORT", Value: hcl.Text(c.port)},
			hcl.Field{Name: "PGUSER", Value: hcl.Quote(cmp.Or(c.user, "postgres"))},
			hcl.Field{Name: "PGPASSWORD", Value: hcl.When(c.password != "", "sensitive("+hcl.Quote(c.password)+")")},
			hcl.Field{Name: "PGDATABASE", Value: hcl.Quote(database)},
		))
	s.skipIf(block, `test -n "$(`+shell("export", "PGDATABASE="+s.postgresDatabaseName())+"; "+psql(unless)+`)"`)
}

var (
	postgresVerifier = lazy.Regexp(`^(md5[0-9a-f]{32}$|SCRAM-SHA-256\$)`)
	timeWithoutZone  = lazy.Regexp(`^(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)$`)
)

func (s *state) postgresRole() {
	s.ignore("refresh_password")
	b := s.addPostgres("postgres_role").
		Set("superuser", s.boolean("superuser")).
		Set("create_database", s.boolean("createdb")).
		Set("create_role", s.boolean("createroles")).
		Set("inherit", s.boolean("inherit")).
		Set("replication", s.boolean("replication")).
		Set("member_of", hcl.Texts(s.commaList("groups")...)).
		Set("login", hcl.Bool(s.flag("login", s.module == "postgres_user"))).
		Set("keep_login", hcl.When(s.arg("login") == nil, "true"))
	password := s.text("password")
	if s.module == "postgres_user" {
		b.Set("valid_until", hcl.Text(timeWithoutZone().ReplaceAllString(s.text("valid_until"), "${1}T${2}Z")))
		if first := s.text("default_password"); password == "" && first != "" {
			password = first
			b.Set("keep_password", "true")
		}
	}
	method := s.text("encrypted")
	value, isFlag := s.arg("password").AsFlag()
	switch {
	case isFlag && !value && strings.EqualFold(password, "false"), password == "":
	case postgresVerifier().MatchString(password):
		b.Set("password_hash", hcl.Quote(password))
	default:
		b.Set("password", hcl.Quote(password))
		b.Set("password_encryption", hcl.When(method == "md5" || method == "scram-sha-256", hcl.Quote(method)))
	}
}

// giveContents gives the schemas, tables, views, sequences and routines of a database to the role :b.
const giveContents = `BEGIN;
CREATE TEMPORARY VIEW own AS SELECT oid FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema';
SELECT format('ALTER SCHEMA %s OWNER TO %I', oid::regnamespace, :'b') FROM own \gexec
SELECT format('ALTER TABLE %s OWNER TO %I', oid::regclass, :'b') FROM pg_class
  WHERE relnamespace IN (TABLE own) AND relkind IN ('r', 'p', 'v', 'f', 'S') ORDER BY relkind = 'S' \gexec
SELECT format('ALTER ROUTINE %s OWNER TO %I', oid::regprocedure, :'b') FROM pg_proc WHERE pronamespace IN (TABLE own) \gexec
COMMIT;`

func (s *state) postgresDatabase() {
	owner := s.text("owner")
	if s.flag("owner_recurse", false) && owner != "" {
		s.addPSQL("contents", s.name, s.name, owner, giveContents,
			`SELECT 1 WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = :'a' AND pg_get_userbyid(datdba) <> :'b')`)
	}
	b := s.addPostgres("postgres_database")
	for _, name := range []string{"owner", "encoding", "lc_collate", "lc_ctype", "template", "tablespace"} {
		b.Set(name, s.quoted(name))
	}
}

func (s *state) postgresSchema() {
	if s.text("dbname") == "" {
		jinja.Fail("it needs dbname")
	}
	b := s.addPostgres("postgres_schema").Set("database", s.quoted("dbname"))
	if !s.removes() && s.text("owner") != "" {
		b.Set("owner", s.quoted("owner")).Set("keep_owner", "true")
	}
}

func (s *state) postgresExtension() {
	b := s.add("postgres_extension", "name").
		Set("ensure", s.ensure()).
		Set("database", hcl.Quote(s.postgresDatabaseName())).
		Set("connection", s.postgresServer())
	if s.removes() {
		s.ignore("if_exists")
		restricts := s.flag("restrict", false)
		b.Set("force", hcl.When(s.flag("cascade", true) && !restricts, "true"))
		return
	}
	s.ignore("if_not_exists")
	b.Set("schema", s.quoted("schema")).Set("version", s.quoted("ext_version"))
}

func (s *state) postgresPrivileges() {
	kind := strings.ToLower(s.text("object_type"))
	object := s.text("object_name")
	schema := s.quoted("prepend")
	if kind == "" || object == "" {
		jinja.Fail("it needs object_name and object_type")
	}
	if kind == "group" {
		s.postgresMembership(object)
		return
	}
	b := s.add("postgres_grant", "").
		Set("ensure", s.ensure()).
		Set("role", hcl.Quote(s.name)).
		Set("privileges", hcl.Texts(s.commaList("privileges")...)).
		Set("on", hcl.Quote(kind)).
		Set("database", hcl.When(kind != "tablespace", hcl.Quote(s.postgresDatabaseName()))).
		Set("connection", s.postgresServer())
	if !s.removes() {
		b.Set("grant_option", s.ifTrue("grant_option"))
	}
	switch {
	case kind == "database":
		b.Set("database", hcl.Quote(object))
	case kind == "schema":
		b.Set("schema", hcl.Quote(object))
	case kind == "language" || kind == "tablespace":
		b.Set("objects", hcl.Quote(object))
	case kind != "function" && strings.EqualFold(object, "all"):
		b.Set("schema", schema).Set("all", "true")
	default:
		b.Set("schema", schema).Set("objects", hcl.Quote(object))
	}
}

// postgresMembership grants or revokes a group. A postgres_role would create the member if it is missing.
func (s *state) postgresMembership(group string) {
	if !isEmpty(s.arg("privileges")) {
		jinja.Fail("a group takes no privileges")
	}
	membership := `SELECT 1 FROM pg_auth_members WHERE pg_get_userbyid(roleid) = :'a' AND pg_get_userbyid(member) = :'b'`
	sql := `GRANT :"a" TO :"b"`
	if s.removes() {
		sql = `REVOKE :"a" FROM :"b"`
		membership = "SELECT 1 WHERE NOT EXISTS (" + membership + ")"
	} else if s.flag("grant_option", false) {
		sql += " WITH ADMIN OPTION"
		membership += " AND admin_option"
	}
	s.addPSQL("", s.postgresDatabaseName(), group, s.name, sql, membership)
}

func (s *state) postgresTablespace() {
	s.addPostgres("postgres_tablespace").
		Set("location", s.quoted("directory")).
		Set("owner", s.quoted("owner")).
		Set("options", hcl.Object(s.variableFields("options")...))
}
