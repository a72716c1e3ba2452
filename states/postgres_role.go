package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"trueup/internal/clients/postgres"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// A PostgreSQL role: a user, or a group of them.
//
// Attributes and memberships that the block does not mention are kept. The password is hashed here and
// compared with the server's verifier, and neither reaches the server's log. See [Databases](databases.md).
//
//	postgres_role "shop" {
//	  password  = "correct horse"
//	  member_of = ["pg_monitor"]
//	}
type postgresRole struct {
	// The role's name, in which case matters.
	Name string `arg:"name,label"`
	// With `"absent"`, it is dropped with its privileges, unless it owns something.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Its password.
	Password *string `arg:"password,secret"`
	// Its password as a verifier, which starts with `SCRAM-SHA-256$` or `md5`.
	PasswordHash *string `arg:"password_hash,secret"`
	// How `password` must be hashed. Without this, either is left as it is, and a new one follows the server's setting.
	PasswordEncryption string `arg:"password_encryption" enum:"scram-sha-256,md5"`
	// Set the password only if the role has none.
	KeepPassword bool `arg:"keep_password" default:"false"`
	// Take its password away.
	RemovePassword bool `arg:"remove_password" default:"false"`
	// Whether it may log in. Without this, a role with a `password` or a `password_hash` may.
	Login *bool `arg:"login"`
	// Apply `login` only to a new role, so that one that has been locked out stays so.
	KeepLogin bool `arg:"keep_login" default:"false"`
	// Whether it is a superuser.
	Superuser *bool `arg:"superuser"`
	// Whether it may create databases.
	CreateDatabase *bool `arg:"create_database"`
	// Whether it may create roles.
	CreateRole *bool `arg:"create_role"`
	// Whether it has the privileges of its groups without `SET ROLE`.
	Inherit *bool `arg:"inherit"`
	// Whether it may connect for replication.
	Replication *bool `arg:"replication"`
	// Whether it bypasses row-level security.
	BypassRLS *bool `arg:"bypass_rls"`
	// How many connections it may have at once, or -1 for any number.
	ConnectionLimit *resource.Signed `arg:"connection_limit"`
	// When its password expires: a date, which is in UTC, an RFC 3339 time, or `"infinity"`.
	ValidUntil string `arg:"valid_until"`
	// Roles that it must be a member of.
	MemberOf []string `arg:"member_of,public"`
	// Roles that it must not be a member of.
	NotMemberOf []string `arg:"not_member_of,public"`
	// With `ensure = "absent"`, the role that is given all that it owns.
	ReassignTo string `arg:"reassign_to,public"`
	// With `ensure = "absent"`, also revoke the privileges that it has passed on to others. Without `reassign_to`, drop the
	// tables and other objects that it owns too, but never a database or a tablespace.
	Force bool `arg:"force" default:"false"`
	postgresServer
}

var _ databaseBlock = (*postgresRole)(nil)

func (r *postgresRole) Validate(resource.Known) error {
	errs := []error{
		checkPostgresNames("name", r.Name),
		checkPostgresNames("member_of", r.MemberOf...),
		checkPostgresNames("not_member_of", r.NotMemberOf...),
		checkPostgresNameIfAny("reassign_to", r.ReassignTo),
		checkPassword("password", r.Password),
		atMostOne(given{"password", r.Password != nil}, given{"password_hash", r.PasswordHash != nil}, given{"remove_password", r.RemovePassword}),
		checkConnectionLimit(r.ConnectionLimit),
		r.checkConnection(),
	}
	if r.Name == postgres.Public || r.Name == "none" || strings.HasPrefix(r.Name, "pg_") {
		errs = append(errs, resource.BadArg("name", "PostgreSQL reserves public, none, and the names that start with pg_"))
	}
	if r.PasswordHash != nil && postgres.Method(*r.PasswordHash) == "" {
		errs = append(errs, resource.BadArg("password_hash", "it must be a verifier as pg_authid has it, which starts with SCRAM-SHA-256$ or md5"))
	}
	if both := firstAmong(r.NotMemberOf, r.MemberOf); both != "" {
		errs = append(errs, resource.BadArg("not_member_of", "%s is in member_of too", showName(both)))
	}
	if _, ok := r.expiry(); !ok {
		errs = append(errs, resource.BadArg("valid_until", `it must be a date such as "2030-01-31", an RFC 3339 time, or "infinity"`))
	}
	return errors.Join(errs...)
}

// expiry returns valid_until as postgres.Role has it.
func (r *postgresRole) expiry() (text string, ok bool) {
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if at, err := time.Parse(layout, r.ValidUntil); err == nil {
			return at.UTC().Format(time.RFC3339), true
		}
	}
	return r.ValidUntil, r.ValidUntil == "" || r.ValidUntil == "infinity"
}

func (r *postgresRole) Relations(known resource.Known) resource.Relations {
	relations := r.relations(known, r.Ensure, pgRole, r.Name, "")
	relations.Needs = append(relations.Needs, databaseNeeds(pgRole, "", "its group", r.MemberOf...)...)
	if r.Ensure == absent {
		relations.Needs = append(relations.Needs, databaseNeeds(pgRole, "", "its heir", r.ReassignTo)...)
		relations.Needs = append(relations.Needs, resource.Need{Thing: postgresOwnerSetter(), Why: "may take over what it owns", Weak: true})
	}
	return relations
}

// postgresOwnerSetter is offered by the blocks that give something an owner, which may be what frees a role to be dropped.
func postgresOwnerSetter() resource.Thing { return resource.Kind("PostgreSQL owner").Named("") }

// withOwner adds what follows from a block's `owner` to its relations.
func withOwner(r resource.Relations, owner string) resource.Relations {
	r.Needs = append(r.Needs, databaseNeeds(pgRole, "", "its owner", owner)...)
	if owner != "" && !r.Removal {
		r.Offers = append(r.Offers, postgresOwnerSetter())
	}
	return r
}

// roleAttribute is a flag of a role: its argument, its SQL keyword, and the declared value if there is one.
type roleAttribute struct {
	arg, keyword string
	want         *bool
}

func (r *postgresRole) attributes(isNew bool) []roleAttribute {
	login := r.Login
	if login == nil && (r.Password != nil || r.PasswordHash != nil) {
		login = new(true)
	}
	if r.KeepLogin && !isNew {
		login = nil
	}
	return []roleAttribute{
		{"login", "LOGIN", login},
		{"superuser", "SUPERUSER", r.Superuser},
		{"create_database", "CREATEDB", r.CreateDatabase},
		{"create_role", "CREATEROLE", r.CreateRole},
		{"inherit", "INHERIT", r.Inherit},
		{"replication", "REPLICATION", r.Replication},
		{"bypass_rls", "BYPASSRLS", r.BypassRLS},
	}
}

func (r *postgresRole) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	return r.plan(ctx, h, r.Ensure, func(v *postgresView) (*resource.Change, error) {
		if err := r.checkLockOut(v); err != nil {
			return nil, err
		}
		if r.Ensure == absent {
			return r.planDrop(ctx, v)
		}
		return r.planPresent(ctx, v)
	})
}

func (r *postgresRole) planPresent(ctx context.Context, v *postgresView) (*resource.Change, error) {
	have := v.Roles[r.Name]
	isNew := have == nil
	if isNew {
		have = &postgres.Role{Attributes: map[string]bool{"INHERIT": true}, ConnectionLimit: -1, ValidUntil: "infinity"}
	}
	if until, err := time.Parse(time.RFC3339, have.ValidUntil); err == nil && until.Before(time.Now()) && r.ValidUntil == "" && (r.Password != nil || r.PasswordHash != nil) {
		event.Warn(ctx, "The password of "+showName(r.Name)+" expired on "+until.Format(time.DateOnly), `It cannot log in with it. Set valid_until = "infinity", or a date.`)
	}
	details, options := r.options(have, isNew)
	setsPassword, err := r.passwordDiffers(ctx, v, have)
	if err != nil {
		return nil, err
	}
	var a alterations
	name := postgres.Ident(r.Name)
	if isNew { // only a superuser may name some attributes in ALTER ROLE, but others may in CREATE ROLE
		a.statements = []string{"CREATE ROLE " + name + " " + strings.Join(options, " ")}
		a.summaries = details
	} else if options != nil {
		a.add("set "+strings.Join(details, ", "), "ALTER ROLE "+name+" "+strings.Join(options, " "))
	}
	switch {
	case !setsPassword:
	case isNew:
		a.add("password")
	case r.RemovePassword:
		a.add("remove the password")
	default:
		a.add("set the password")
	}
	r.planMemberships(v, have, &a)
	change := v.altering("", a)
	if isNew {
		change = v.creating(v.thing(pgRole, r.Name, ""), a.summaries, "", postgres.Atomically(a.statements...)...)
	}
	if change != nil {
		change.Makes = append(change.Makes, postgresProduct().login(r.Name))
	}
	if setsPassword {
		change.Apply = func(ctx context.Context, _ *host.Writer) error { return r.applyWithPassword(ctx, v, a.statements) }
	}
	return change, nil
}

// options returns the attributes that differ, in words and in SQL.
func (r *postgresRole) options(have *postgres.Role, isNew bool) (details, options []string) {
	for _, attribute := range r.attributes(isNew) {
		switch {
		case attribute.want == nil || *attribute.want == have.Attributes[attribute.keyword]:
		case *attribute.want:
			details = append(details, attribute.arg)
			options = append(options, attribute.keyword)
		default:
			details = append(details, "no "+attribute.arg)
			options = append(options, "NO"+attribute.keyword)
		}
	}
	if r.ConnectionLimit != nil && int(*r.ConnectionLimit) != have.ConnectionLimit {
		limit := strconv.Itoa(int(*r.ConnectionLimit))
		details = append(details, "connection_limit "+limit)
		options = append(options, "CONNECTION LIMIT "+limit)
	}
	if expiry, _ := r.expiry(); expiry != "" && expiry != have.ValidUntil {
		details = append(details, "valid_until "+expiry)
		options = append(options, "VALID UNTIL "+postgres.Literal(expiry))
	}
	return details, options
}

func (r *postgresRole) planMemberships(v *postgresView, have *postgres.Role, a *alterations) {
	name := postgres.Ident(r.Name)
	for _, group := range without(r.MemberOf, nil) {
		if !slices.ContainsFunc(have.MemberOf, func(m postgres.Membership) bool { return m.Role == group }) {
			v.requireRoles(group)
			a.add("join "+showName(group), "GRANT "+postgres.Ident(group)+" TO "+name)
		}
	}
	for _, m := range have.MemberOf {
		if !slices.Contains(r.NotMemberOf, m.Role) {
			continue
		}
		revoke := "REVOKE " + postgres.Ident(m.Role) + " FROM " + name
		if v.Version >= 160000 { // each grantor has made a membership of its own
			revoke += " GRANTED BY " + postgres.Ident(m.Grantor)
		}
		a.add("leave "+showName(m.Role), revoke)
	}
}

// checkLockOut refuses what would keep the next run from connecting, or from doing its work.
func (r *postgresRole) checkLockOut(v *postgresView) error {
	have := v.Roles[r.Name]
	if r.Name != v.Admin || have == nil {
		return nil
	}
	takesAway := func(want *bool, keyword string) bool { return want != nil && !*want && have.Attributes[keyword] }
	expiry, _ := r.expiry()
	expires, err := time.Parse(time.RFC3339, expiry)
	hasExpired := err == nil && expires.Before(time.Now())
	isLimited := !v.IsSuperuser()
	leaves := slices.ContainsFunc(have.MemberOf, func(m postgres.Membership) bool { return slices.Contains(r.NotMemberOf, m.Role) })
	var what string
	switch {
	case r.Ensure == absent:
		what = `ensure = "absent"`
	case !r.KeepLogin && takesAway(r.Login, "LOGIN"):
		what = "login = false"
	case takesAway(r.Superuser, "SUPERUSER"):
		what = "superuser = false"
	case isLimited && takesAway(r.CreateRole, "CREATEROLE"):
		what = "create_role = false"
	case isLimited && r.ConnectionLimit != nil && *r.ConnectionLimit == 0:
		what = "connection_limit = 0"
	case isLimited && leaves:
		what = "not_member_of"
	case r.Connection.Password != "" && hasExpired:
		what = "a valid_until in the past"
	case r.Connection.Password != "" && !r.accepts(r.Connection.Password):
		what = "a password other than the connection's"
	default:
		return nil
	}
	return fmt.Errorf("trueup connects as %s, so %s would lock it out; give this block a connection as another role, or by the socket", showName(r.Name), what)
}

func (r *postgresRole) planDrop(ctx context.Context, v *postgresView) (*resource.Change, error) {
	have := v.Roles[r.Name]
	if have == nil {
		return nil, nil
	}
	name := postgres.Ident(r.Name)
	summary := "drop"
	// DROP OWNED also revokes the role's privileges, which would keep it from being dropped.
	release := []string{"DROP OWNED BY " + name}
	switch {
	case r.ReassignTo != "":
		v.requireRoles(r.ReassignTo)
		summary = "drop, and give what it owns to " + showName(r.ReassignTo)
		release = slices.Insert(release, 0, "REASSIGN OWNED BY "+name+" TO "+postgres.Ident(r.ReassignTo))
	case r.Force && have.OwnsIn != nil:
		summary = "drop, with what it owns in " + firstFew(have.OwnsIn)
		r.refuseIfOwner(v)
	default:
		r.refuseIfOwner(v)
		if err := r.refuseIfOwnerWithin(ctx, v, have.OwnsIn); err != nil {
			return nil, err
		}
	}
	passedOn, err := r.passedOn(ctx, v, have)
	if err != nil {
		return nil, err
	}
	if passedOn != "" {
		summary += ", and revoke what it has granted: " + passedOn
	}
	if !v.IsSuperuser() && r.isReferredTo(v, have) { // these statements take the privileges of the role itself
		release = slices.Insert(release, 0, "GRANT "+name+" TO CURRENT_USER")
	} else if !v.IsSuperuser() {
		release = nil
	}
	return &resource.Change{Summary: summary, Apply: func(ctx context.Context, _ *host.Writer) error {
		for _, database := range have.KnownIn {
			if err := v.client.Exec(ctx, database, postgres.Atomically(release...)...); err != nil {
				return err
			}
		}
		return v.client.Exec(ctx, "", postgres.Atomically(append(release, "DROP ROLE "+name)...)...)
	}}, nil
}

// passedOn names the privileges that others would lose with the role. Without force, they keep it from being dropped.
func (r *postgresRole) passedOn(ctx context.Context, v *postgresView, have *postgres.Role) (string, error) {
	var all []string
	for _, database := range append([]string{v.client.MaintenanceDatabase()}, have.KnownIn...) {
		grants, err := v.client.PassedOnBy(ctx, database, r.Name)
		if err != nil {
			return "", err
		}
		var lost []postgres.Content
		for _, grant := range grants {
			what := grant.Privilege + " on " + grant.On + " to " + showName(grant.Grantee)
			if !slices.Contains(all, what) && !v.isDeclaredAbsent(v.thing(pgRole, grant.Grantee, "")) {
				all = append(all, what)
				lost = append(lost, postgres.Content{What: what})
			}
		}
		if !r.Force {
			v.refuseLoss(database, lost, "it has granted %s; set force = true to revoke that too")
		}
	}
	if all == nil {
		return "", nil
	}
	return firstFew(all), nil
}

func (r *postgresRole) isReferredTo(v *postgresView, have *postgres.Role) bool {
	isOurs := func(e postgres.Entry) bool { return e.Grantee == r.Name }
	for _, database := range v.Databases {
		if database.Owner == r.Name || slices.ContainsFunc(database.ACL, isOurs) {
			return true
		}
	}
	for _, tablespace := range v.Tablespaces {
		if tablespace.Owner == r.Name || slices.ContainsFunc(tablespace.ACL, isOurs) {
			return true
		}
	}
	return have.KnownIn != nil
}

// refuseIfOwner keeps the role for as long as it owns a database or a tablespace.
func (r *postgresRole) refuseIfOwner(v *postgresView) {
	var owned []resource.Thing
	for _, name := range slices.Sorted(maps.Keys(v.Databases)) {
		if v.Databases[name].Owner == r.Name {
			owned = append(owned, v.thing(pgDatabase, name, ""))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.Tablespaces)) {
		if v.Tablespaces[name].Owner == r.Name {
			owned = append(owned, v.thing(pgTablespace, name, ""))
		}
	}
	for _, thing := range owned {
		problem := "it owns the " + thing.String() + "; drop that or give it another owner, or set reassign_to"
		v.missing = append(v.missing, resource.Requirement{Thing: releasedBy(thing), Problem: problem})
	}
}

// refuseIfOwnerWithin keeps the role for as long as it owns objects in the given databases.
func (r *postgresRole) refuseIfOwnerWithin(ctx context.Context, v *postgresView, databases []string) error {
	for _, database := range databases {
		owned, err := v.client.Owned(ctx, database, r.Name)
		if err != nil {
			return err
		}
		catalog, err := v.client.Catalog(ctx, database)
		if err != nil {
			return err
		}
		const problem = "it owns %s in the database "
		advice := showName(database) + "; set reassign_to to keep that, or force = true to drop it"
		owned = slices.DeleteFunc(slices.Clone(owned), func(c postgres.Content) bool { return strings.HasPrefix(c.What, "schema ") })
		v.refuseLoss(database, owned, problem+advice)
		for _, schema := range slices.Sorted(maps.Keys(catalog.Schemas)) {
			if catalog.Schemas[schema] != r.Name {
				continue
			}
			freed := releasedBy(v.thing(pgSchema, schema, database))
			if whole := v.thing(pgDatabase, database, ""); v.isDeclaredAbsent(whole) {
				freed = endOf(whole)
			}
			v.missing = append(v.missing, resource.Requirement{Thing: freed, Problem: fmt.Sprintf(problem, "schema "+showName(schema)) + advice})
		}
	}
	return nil
}

// method says how a new password is hashed.
func (r *postgresRole) method(v *postgresView) string {
	if cmp.Or(r.PasswordEncryption, v.Encryption) == postgres.MD5 {
		return postgres.MD5
	}
	return postgres.SCRAM
}
