package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"trueup/internal/clients/postgres"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// The things of a PostgreSQL server.
const (
	pgRole       resource.Kind = "PostgreSQL role"
	pgDatabase   resource.Kind = "PostgreSQL database"
	pgSchema     resource.Kind = "PostgreSQL schema"
	pgExtension  resource.Kind = "PostgreSQL extension"
	pgTablespace resource.Kind = "PostgreSQL tablespace"
	pgPrivilege  resource.Kind = "PostgreSQL privilege"
)

func postgresProduct() databaseProduct {
	p := databaseProduct{
		name:     "PostgreSQL",
		units:    []string{"postgresql"},
		packages: []string{"postgresql", "postgresql-server", "postgresql-contrib", "postgresql-client"},
		dataDirs: []string{"/var/lib/postgresql", "/var/lib/pgsql", "/var/lib/postgres"},
	}
	for major := 13; major <= 20; major++ {
		version := strconv.Itoa(major)
		p.units = append(p.units, "postgresql-"+version, "postgresql@"+version+"-main")
		p.packages = append(p.packages, "postgresql-"+version, "postgresql"+version+"-server")
	}
	return p
}

// postgresConnection is postgres.Connection as an argument.
type postgresConnection struct {
	// A host's name or address, or the directory of a socket. Without it, the local socket.
	Host string `arg:"host"`
	// The port, which also tells the clusters of one machine apart. Without it, 5432.
	Port int `arg:"port"`
	// The role to connect as. Without it, `postgres`.
	User string `arg:"user"`
	// Its password.
	Password string `arg:"password,secret"`
	// The database to connect to for roles, databases and tablespaces. Without it, `postgres`.
	Database string `arg:"database"`
	// libpq's `sslmode`. Without it, `"prefer"`.
	SSLMode string `arg:"ssl_mode" enum:"disable,allow,prefer,require,verify-ca,verify-full"`
	// The certificates that the server's is checked against.
	SSLCA string `arg:"ssl_ca,path"`
	// A client certificate.
	SSLCert string `arg:"ssl_cert,path"`
	// Its key.
	SSLKey string `arg:"ssl_key,path"`
	// The account that runs `psql`. Without it, `postgres` for a socket with no password, and otherwise trueup's own.
	RunAs string `arg:"run_as"`
}

// postgresServer is the part that the PostgreSQL types share.
type postgresServer struct {
	// How to reach the server. Without it, by the local socket on port 5432, as `postgres`.
	Connection postgresConnection `arg:"connection"`

	declared resource.Declared
}

func (*postgresServer) Traits() resource.Traits { return resource.Traits{NeedsRunningMachine: true} }

func (s *postgresServer) SetDeclared(d resource.Declared) { s.declared = d }

func (s *postgresServer) checkConnection() error {
	c := s.Connection
	return checkConnection(c.Port, c.Host, c.User, c.Password, c.Database, c.RunAs)
}

// server tells this server from others. It is "" for the default one.
func (s *postgresServer) server() string {
	port := cmp.Or(s.Connection.Port, postgres.DefaultPort)
	switch {
	case s.Connection.Host != "":
		return s.Connection.Host + ":" + strconv.Itoa(port)
	case port != postgres.DefaultPort:
		return "port " + strconv.Itoa(port)
	}
	return ""
}

func (s *postgresServer) thing(kind resource.Kind, name, database string) resource.Thing {
	return databaseThing(kind, name, database, s.server())
}

// relations are those of a block that owns one thing.
func (s *postgresServer) relations(known resource.Known, ensure string, kind resource.Kind, name, database string) resource.Relations {
	r := databaseRelations(postgresProduct(), known, ensure, s.thing(kind, name, database), databaseThing(kind, name, database, ""))
	r.Needs = append(r.Needs, s.connectionNeeds()...)
	r.Needs = append(r.Needs, databaseNeeds(pgDatabase, "", "its database", database)...)
	if ensure == absent {
		orderPostgresRemoval(&r, kind)
	}
	return r
}

// connectionNeeds puts a block after what it logs in with.
func (s *postgresServer) connectionNeeds() []resource.Need {
	c := s.Connection
	return append(connectionFileNeeds(c.SSLCA, c.SSLCert, c.SSLKey), databaseNeeds(pgRole, "", "role that it connects as", c.User)...)
}

// orderPostgresRemoval drops what may be in a thing, or be owned by it, before that thing. A block
// that is absent seldom says who owned it.
func orderPostgresRemoval(r *resource.Relations, kind resource.Kind) {
	for _, outer := range []resource.Kind{pgRole, pgTablespace} {
		if outer == kind {
			r.Offers = append(r.Offers, removalsOf(outer))
			return
		}
		r.Needs = append(r.Needs, resource.Need{Thing: removalsOf(outer), Why: "may belong to the " + string(outer)})
	}
}

// checkPostgresNames refuses names that the server would cut short or cannot hold.
func checkPostgresNames(arg string, names ...string) error {
	const maxBytes = 63
	for _, name := range names {
		switch {
		case name == "" || strings.ContainsRune(name, 0) || !utf8.ValidString(name):
			return resource.BadArg(arg, "a name cannot be empty, or hold a NUL character")
		case len(name) > maxBytes:
			return resource.BadArg(arg, "a name has at most %d bytes, and PostgreSQL would cut this one of %d short", maxBytes, len(name))
		}
	}
	return nil
}

func checkPostgresNameIfAny(arg, name string) error {
	if name == "" {
		return nil
	}
	return checkPostgresNames(arg, name)
}

func checkConnectionLimit(limit *resource.Signed) error {
	if limit != nil && *limit < -1 {
		return resource.BadArg("connection_limit", "it must be 0 or more, or -1 for no limit")
	}
	return nil
}

// postgresView is a server as one block's Plan sees it.
type postgresView struct {
	*postgresServer
	*postgres.Cluster
	client *postgres.Client
	// isFresh means that the server has yet to be installed, and Cluster is what a new one has.
	isFresh bool
	// missing is what the block needs and the server lacks.
	missing []resource.Requirement
}

// plan reads the server, and has a type work out its one change.
func (s *postgresServer) plan(ctx context.Context, h *host.Reader, ensure string, planner func(*postgresView) (*resource.Change, error)) ([]resource.Change, error) {
	product := postgresProduct()
	v := &postgresView{postgresServer: s, client: postgres.For(h, postgres.Connection(s.Connection))}
	if h.Has("psql") {
		cluster, err := v.client.Cluster(ctx)
		if err != nil {
			return product.planUnseen(s.declared, s.Connection.User, err)
		}
		v.Cluster = cluster
	} else {
		v.missing = product.notInstalled(s.declared, "psql")
		if s.server() != "" || product.hasData(h) {
			return product.awaitServer(v.missing), nil
		}
		v.Cluster = freshCluster()
		v.isFresh = true
	}
	change, err := planner(v)
	switch {
	case errors.Is(err, errUnforeseeable), v.isFresh && err == nil && change == nil && ensure == present:
		return product.awaitServer(v.missing), nil
	case err != nil || change == nil:
		return nil, err
	case v.Standby:
		return nil, fmt.Errorf("the server is a standby, which is read-only; run this on the primary: %s", change.Summary)
	}
	change.Missing = append(v.missing, change.Missing...)
	return []resource.Change{*change}, nil
}

// freshCluster has the roles and tablespaces of a new server, and the names of its databases.
func freshCluster() *postgres.Cluster {
	admin := &postgres.Role{Attributes: map[string]bool{}, ConnectionLimit: -1, ValidUntil: "infinity"}
	for _, attribute := range (&postgresRole{}).attributes(true) {
		admin.Attributes[attribute.keyword] = true
	}
	stock := &postgres.Database{Owner: "postgres"}
	return &postgres.Cluster{
		Admin: "postgres", SeesPasswords: true,
		Roles:       map[string]*postgres.Role{"postgres": admin},
		Databases:   map[string]*postgres.Database{"postgres": stock, "template0": stock, "template1": stock},
		Tablespaces: map[string]*postgres.Tablespace{"pg_default": {Owner: "postgres"}},
	}
}

// change is one that runs statements in a database, or with "" in the maintenance database.
func (v *postgresView) change(summary, database string, statements ...string) *resource.Change {
	return &resource.Change{Summary: summary, Apply: func(ctx context.Context, _ *host.Writer) error {
		return v.client.Exec(ctx, database, statements...)
	}}
}

// requireRoles notes those of the named roles that do not exist. An empty name is left out.
func (v *postgresView) requireRoles(names ...string) {
	for _, name := range names {
		isPredefined := v.isFresh && strings.HasPrefix(name, "pg_")
		if name != "" && v.Roles[name] == nil && !isPredefined {
			v.missing = append(v.missing, missingThing(v.thing(pgRole, name, ""), "postgres_role"))
		}
	}
}

// source returns the database to look in for what is, or will be, in the named one: itself, or the template
// that it is to be copied from. It is "" if the database will be as PostgreSQL makes a new one.
func (v *postgresView) source(database string) string {
	if v.Databases[database] == nil {
		v.missing = append(v.missing, missingThing(v.thing(pgDatabase, database, ""), "postgres_database"))
		expected, _ := v.client.Expected(postgres.Key{Database: database})
		database = expected.Template
		if template := v.Databases[database]; template == nil || !template.AllowsConnections {
			return ""
		}
	}
	if v.isFresh {
		return ""
	}
	return database
}

// willHave reports whether a database exists, or an earlier block of this plan creates it.
func (v *postgresView) willHave(database string) bool {
	_, isExpected := v.client.Expected(postgres.Key{Database: database})
	return v.Databases[database] != nil || (isExpected && !v.isDeclaredAbsent(v.thing(pgDatabase, database, "")))
}

func (v *postgresView) isDeclaredAbsent(thing resource.Thing) bool {
	claimant, _ := v.declared.Claimant(thing)
	return claimant.Removal
}

// catalog reads the schemas and extensions of a source.
func (v *postgresView) catalog(ctx context.Context, source string) (*postgres.Catalog, error) {
	if source != "" {
		return v.client.Catalog(ctx, source)
	}
	return &postgres.Catalog{
		Schemas:    map[string]string{"public": "", "pg_catalog": "", "information_schema": ""},
		Extensions: map[string]*postgres.Extension{"plpgsql": {Schema: "pg_catalog", Version: "1.0"}},
	}, nil
}

// refuseLoss keeps a removal from being made while the contents are there. A plan passes if earlier blocks drop
// the extensions or the schemas that they are in.
func (v *postgresView) refuseLoss(database string, contents []postgres.Content, problem string) {
	var names []string
	var blockers []resource.Thing
	for _, content := range contents {
		names = append(names, content.What)
		blocker := v.thing(pgDatabase, database, "")
		for _, holder := range []resource.Thing{v.thing(pgSchema, content.Schema, database), v.thing(pgExtension, content.Extension, database)} {
			if v.isDeclaredAbsent(holder) {
				blocker = holder
			}
		}
		if !slices.Contains(blockers, blocker) {
			blockers = append(blockers, blocker)
		}
	}
	for _, blocker := range blockers {
		v.missing = append(v.missing, resource.Requirement{Thing: endOf(blocker), Problem: strings.Replace(problem, "%s", firstFew(names), 1)})
	}
}

// releasedBy is what a change brings about that takes a thing from its owner, by dropping it or by giving it to another.
func releasedBy(thing resource.Thing) resource.Thing {
	return ("change of owner of the " + thing.Kind).Named(thing.Name)
}

// dropping is the change that drops a thing.
func (v *postgresView) dropping(thing resource.Thing, summary, database string, statements ...string) *resource.Change {
	change := v.change(summary, database, statements...)
	change.Makes = []resource.Thing{endOf(thing), releasedBy(thing)}
	return change
}

// setOwner gives the thing, which SQL calls object, to the wanted owner if there is one.
func (a *alterations) setOwner(thing resource.Thing, object, have, want string) {
	if want != "" && want != have {
		a.add("set owner "+showName(have)+" -> "+showName(want), "ALTER "+object+" OWNER TO "+postgres.Ident(want))
		a.makes = append(a.makes, releasedBy(thing))
	}
}

// altering is the change that makes the alterations in one transaction, or nil if there are none.
func (v *postgresView) altering(database string, a alterations) *resource.Change {
	if a.summaries == nil {
		return nil
	}
	change := v.change(strings.Join(a.summaries, ", "), database, postgres.Atomically(a.statements...)...)
	change.Makes = a.makes
	return change
}

// creating is the change that creates a thing.
func (v *postgresView) creating(thing resource.Thing, details []string, database string, statements ...string) *resource.Change {
	change := v.change(creation(details), database, statements...)
	change.Makes = []resource.Thing{thing}
	return change
}
