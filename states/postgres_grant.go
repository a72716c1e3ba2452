package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"trueup/internal/clients/postgres"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// Privileges of a PostgreSQL role on a database, or on something in one.
//
// The role's other privileges are kept, unless `exclusive` is set. A table, sequence, function or type takes one of
// `objects`, `all` and `created_by`. See [Databases](databases.md).
//
//	postgres_role "reports" {}
//	postgres_database "shop" {}
//
//	postgres_grant "reports read the shop" {
//	  role       = "reports"
//	  database   = "shop"
//	  on         = "table"
//	  all        = true
//	  privileges = ["SELECT"]
//	}
//
//	postgres_grant "reports may connect" {
//	  role       = "reports"
//	  database   = "shop"
//	  privileges = ["CONNECT"]
//	}
type postgresGrant struct {
	// With `"absent"`, the privileges are revoked.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The role that has them, or `"PUBLIC"` for every role.
	Role string `arg:"role,early,required"`
	// Such as `["SELECT", "INSERT"]`, or `"ALL"`.
	Privileges resource.Strings `arg:"privileges,early,required"`
	// The kind of object. Views count as tables, and procedures as functions.
	On string `arg:"on,early" default:"database" enum:"database,schema,table,sequence,function,type,language,tablespace"`
	// The database that they are on, or that the objects are in. Only a tablespace needs none.
	Database string `arg:"database,early"`
	// The schema that they are on, or that the objects are in. Without this, `public`; but with `created_by`, the whole database.
	Schema string `arg:"schema,early"`
	// The names of the objects. A function's name stands for all of that name, and one such as `"add(integer, integer)"` for one.
	Objects resource.Strings `arg:"objects,early"`
	// All objects of the kind that are in the schema at the time of each run.
	All bool `arg:"all,early" default:"false"`
	// Make them default privileges, for the objects that this role creates from now on.
	CreatedBy string `arg:"created_by,early"`
	// Whether the role may grant them to others. Without this, that is left as it is.
	GrantOption *bool `arg:"grant_option,early"`
	// Revoke the role's other privileges on these objects.
	Exclusive bool `arg:"exclusive,early" default:"false"`
	// Also revoke what the role has granted to others, which otherwise keeps it from losing a privilege.
	Force bool `arg:"force" default:"false"`
	postgresServer
}

var _ databaseBlock = (*postgresGrant)(nil)

func (g *postgresGrant) kind() postgres.Kind { return postgres.KindNamed(g.On) }

func (g *postgresGrant) Validate(resource.Known) error {
	if g.Role == "PUBLIC" {
		g.Role = postgres.Public
	}
	privileges, err := canonicalPrivileges(g.Privileges, g.kind().Privileges(math.MaxInt), map[string]string{"TEMP": "TEMPORARY"})
	errs := []error{
		err,
		g.checkTarget(),
		checkPostgresNames("role", g.Role),
		checkPostgresNameIfAny("database", g.Database),
		checkPostgresNameIfAny("schema", g.Schema),
		checkPostgresNameIfAny("created_by", g.CreatedBy),
		g.checkConnection(),
	}
	for _, name := range g.Objects {
		if g.On == "function" {
			name, _, _ = strings.Cut(name, "(")
		}
		errs = append(errs, checkPostgresNames("objects", name))
	}
	if len(g.Privileges) == 0 && (!g.Exclusive || g.Ensure == absent) {
		errs = append(errs, resource.BadArg("privileges", "it cannot be empty"))
	}
	if g.Role == postgres.Public && g.GrantOption != nil && *g.GrantOption {
		errs = append(errs, resource.BadArg("grant_option", "PostgreSQL gives it only to a role, and not to PUBLIC"))
	}
	g.Privileges = privileges
	if g.Schema == "" && g.CreatedBy == "" && (g.kind().InSchema || g.On == "schema") {
		g.Schema = "public"
	}
	return errors.Join(errs...)
}

// checkTarget refuses arguments that do not go with the kind of object.
func (g *postgresGrant) checkTarget() error {
	inSchema := g.kind().InSchema
	isNamed := g.On == "language" || g.On == "tablespace"
	for _, misplaced := range []given{
		{"database", g.Database != "" && g.On == "tablespace"},
		{"schema", g.Schema != "" && !inSchema && g.On != "schema"},
		{"objects", g.Objects != nil && !inSchema && !isNamed},
		{"all", g.All && !inSchema},
		{"created_by", g.CreatedBy != "" && !inSchema},
	} {
		if misplaced.set {
			return resource.BadArg(misplaced.name, "it does not go with on = %q", g.On)
		}
	}
	switch {
	case g.Database == "" && g.On != "tablespace":
		return resource.BadArg("database", "it is required, unless the privileges are on a tablespace")
	case isNamed && g.Objects == nil:
		return resource.BadArg("objects", "it is required with on = %q", g.On)
	case inSchema && g.Objects == nil && !g.All && g.CreatedBy == "":
		return resource.BadArg("on", "it needs one of objects, all and created_by")
	}
	return atMostOne(given{"objects", g.Objects != nil}, given{"all", g.All}, given{"created_by", g.CreatedBy != ""})
}

// wanted returns the privileges that the role must have, and those that it must not, on a server of the given version.
func (g *postgresGrant) wanted(version int) (granted, revoked []string) {
	return splitPrivileges(g.Privileges, g.kind().Privileges(version), g.Ensure, g.Exclusive)
}

func (g *postgresGrant) Relations(known resource.Known) resource.Relations {
	r := resource.Relations{Removal: g.Ensure == absent, Needs: slices.Concat(
		postgresProduct().needs(),
		g.connectionNeeds(),
		databaseNeeds(pgRole, "", "its role", g.Role, g.CreatedBy),
		databaseNeeds(pgDatabase, "", "its database", g.Database),
		databaseNeeds(pgSchema, g.Database, "its schema", g.Schema),
	)}
	if g.On == "tablespace" {
		r.Needs = append(r.Needs, databaseNeeds(pgTablespace, "", "its tablespace", g.Objects...)...)
	}
	if g.On != "database" && g.CreatedBy == "" {
		r.Needs = append(r.Needs, resource.Need{Thing: extensionsIn(g.Database), Why: "may bring its objects", Weak: true})
	}
	if known.IsLate("connection") {
		return r
	}
	granted, revoked := g.wanted(math.MaxInt)
	for _, target := range g.targetNames() {
		target += " for " + g.thing(pgRole, g.Role, g.Database).Name
		r.Claims = append(r.Claims, privilegeClaims(pgPrivilege, target, granted, revoked)...)
		for _, privilege := range granted {
			if g.GrantOption != nil {
				thing := pgPrivilege.Named(privilege + " on " + target)
				r.Claims = append(r.Claims, grantOptionClaim(thing, *g.GrantOption))
			}
		}
	}
	return r
}

// targetNames words what the privileges are on, without asking the server.
func (g *postgresGrant) targetNames() []string {
	switch g.On {
	case "database":
		return []string{"the database"}
	case "schema":
		return []string{"the schema " + showName(g.Schema)}
	}
	where := ""
	if g.Schema != "" {
		where = " in " + showName(g.Schema)
	}
	switch {
	case g.All:
		return []string{"all " + g.On + "s" + where}
	case g.CreatedBy != "":
		return []string{"new " + g.On + "s of " + showName(g.CreatedBy) + where}
	}
	var names []string
	for _, name := range without(g.Objects, nil) {
		names = append(names, "the "+g.On+" "+showName(name)+where)
	}
	return names
}

func (g *postgresGrant) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	return g.plan(ctx, h, g.Ensure, func(v *postgresView) (*resource.Change, error) {
		if g.Ensure == absent && g.Database != "" && !v.willHave(g.Database) {
			return nil, nil
		}
		for _, privilege := range g.Privileges {
			if !v.isFresh && privilege != allPrivileges && !slices.Contains(g.kind().Privileges(v.Version), privilege) {
				return nil, fmt.Errorf("this version of PostgreSQL has no privilege %s", privilege)
			}
		}
		if g.Role != postgres.Public {
			v.requireRoles(g.Role)
		}
		v.requireRoles(g.CreatedBy)
		objects, err := g.targets(ctx, v)
		if err != nil {
			return nil, err
		}
		change, err := g.planObjects(v, objects)
		if err == nil && change == nil && g.Ensure == present && v.missing != nil {
			return nil, errUnforeseeable
		}
		return change, err
	})
}

// planObjects works out the one change that gives each object the declared privileges.
func (g *postgresGrant) planObjects(v *postgresView, objects []postgres.Object) (*resource.Change, error) {
	granted, revoked := g.wanted(v.Version)
	var whole privilegeDifference
	var names, statements []string
	for _, object := range objects {
		object.ACL = slices.Concat(object.ACL, object.ColumnACL) // REVOKE on a table takes those too
		d := comparePrivileges(object.ACL, g.Role, granted, revoked, g.GrantOption)
		if d.isEmpty() {
			continue
		}
		if err := g.checkRevocation(v, object, d); err != nil {
			return nil, err
		}
		whole.add(d)
		names = append(names, cmp.Or(object.Signature, showName(object.Name)))
		statements = append(statements, g.statements(object, d)...)
	}
	if statements == nil {
		return nil, nil
	}
	target := g.On + " " + firstFew(names)
	if g.CreatedBy != "" {
		target = g.targetNames()[0]
	}
	database := g.Database
	if g.On == "database" {
		database = ""
	}
	return v.change(whole.summary(g.GrantOption)+" on "+target, database, postgres.Atomically(statements...)...), nil
}

func (g *postgresGrant) checkRevocation(v *postgresView, object postgres.Object, d privilegeDifference) error {
	lost := slices.Concat(privilegesOf(d.revoke), privilegesOf(d.revokeOption))
	for _, e := range object.ACL {
		if e.Grantor == g.Role && g.Role != object.Owner && slices.Contains(lost, e.Privilege) && !g.Force {
			return fmt.Errorf("%s has granted %s on %s to %s; set force = true to revoke that too",
				showName(g.Role), e.Privilege, showName(object.Name), showName(e.Grantee))
		}
	}
	isMaintenance := g.On == "database" && g.Database == v.client.MaintenanceDatabase()
	if !isMaintenance || v.IsSuperuser() || !slices.Contains(privilegesOf(d.revoke), "CONNECT") {
		return nil
	}
	staysOpen := slices.ContainsFunc(object.ACL, func(e postgres.Entry) bool {
		return e.Privilege == "CONNECT" && e.Grantee != g.Role && (e.Grantee == v.Admin || e.Grantee == postgres.Public)
	})
	if !staysOpen {
		return fmt.Errorf("trueup connects to this database as %s, so this would lock it out; grant CONNECT to that role first", showName(v.Admin))
	}
	return nil
}

func (g *postgresGrant) statements(object postgres.Object, d privilegeDifference) []string {
	grantee := postgres.Ident(g.Role)
	if g.Role == postgres.Public {
		grantee = "PUBLIC"
	}
	prefix := ""
	target := " ON " + g.kind().Keyword + " " + object.SQL
	if g.CreatedBy != "" {
		prefix = "ALTER DEFAULT PRIVILEGES FOR ROLE " + postgres.Ident(g.CreatedBy) + " "
		if g.Schema != "" {
			prefix += "IN SCHEMA " + postgres.Ident(g.Schema) + " "
		}
		target = " ON " + g.kind().Plural
	}
	var statements []string
	revoke := func(verb string, e postgres.Entry) {
		statement := prefix + verb + e.Privilege + target + " FROM " + grantee
		if g.Force {
			statement += " CASCADE"
		}
		if e.Grantor == object.Owner {
			statements = append(statements, statement)
			return
		}
		// REVOKE takes back only what the current role has granted, and a superuser counts as the owner.
		statements = append(statements, "SET ROLE "+postgres.Ident(e.Grantor), statement, "SET ROLE NONE")
	}
	for _, e := range d.revoke {
		revoke("REVOKE ", e)
	}
	for _, e := range d.revokeOption {
		revoke("REVOKE GRANT OPTION FOR ", e)
	}
	if d.grant != nil {
		statement := prefix + "GRANT " + strings.Join(d.grant, ", ") + target + " TO " + grantee
		if g.GrantOption != nil && *g.GrantOption {
			statement += " WITH GRANT OPTION"
		}
		statements = append(statements, statement)
	}
	return statements
}
