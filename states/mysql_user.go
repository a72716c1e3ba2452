package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/clients/mysql"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// A MariaDB account: a user, from a host.
//
// Its other ways to log in, its limits and its grants are kept. The password is hashed here and compared with
// the server's hash, and is never sent. See [Databases](databases.md).
//
//	mysql_user "shop" {
//	  password = "correct horse"
//	}
type mysqlUser struct {
	// The user's name. `""` is the anonymous user, which can only be absent.
	Name string `arg:"name,label"`
	// The host that it connects from, in which `%` and `_` are wildcards.
	Host string `arg:"host,early" default:"localhost"`
	// With `"absent"`, it is dropped with its grants, unless a view, routine, trigger or event runs as it.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Its password.
	Password *string `arg:"password,secret"`
	// Its password as the hash of either `plugin`, as `SHOW CREATE USER` has it.
	PasswordHash *string `arg:"password_hash,secret"`
	// What checks `password`. Without this, the plugin that the account has, or `"mysql_native_password"`.
	Plugin string `arg:"plugin" enum:"mysql_native_password,ed25519"`
	// Set the password only if the account has none.
	KeepPassword bool `arg:"keep_password" default:"false"`
	// Whether the machine's user of the same name may log in by the socket, without a password.
	UnixSocket *bool `arg:"unix_socket"`
	// Let anyone log in as it, without a password.
	Passwordless bool `arg:"passwordless" default:"false"`
	// Whether it is locked.
	Locked *bool `arg:"locked"`
	// Whether it must use TLS, or with `"x509"` also a client certificate.
	RequireSSL string `arg:"require_ssl" enum:"none,ssl,x509"`
	// How many connections it may have at once, or 0 for the server's limit.
	MaxConnections *int `arg:"max_connections"`
	// With `ensure = "absent"`, drop it although what runs as it will then fail.
	Force bool `arg:"force" default:"false"`
	mysqlServer
}

var _ databaseBlock = (*mysqlUser)(nil)

func (u *mysqlUser) account() mysql.Account { return mysql.Account{User: u.Name, Host: u.Host} }

func (u *mysqlUser) Validate(resource.Known) error {
	u.Host = strings.ToLower(u.Host) // as the server does
	errs := []error{
		checkMySQLName("name", u.Name, maxMySQLUser),
		checkMySQLHost(u.Host),
		checkPassword("password", u.Password),
		atMostOne(given{"password", u.Password != nil}, given{"password_hash", u.PasswordHash != nil}, given{"passwordless", u.Passwordless}),
		u.checkConnection(),
	}
	if u.Name == "" && u.Ensure == present {
		errs = append(errs, resource.BadArg("name", "the anonymous user can only be absent"))
	}
	if u.PasswordHash != nil {
		method, ok := mysql.WithHash(*u.PasswordHash)
		if !ok || (u.Plugin != "" && u.Plugin != method.Plugin) {
			errs = append(errs, resource.BadArg("password_hash", "it must be a hash of %s", cmp.Or(u.Plugin, mysql.Native+" or of "+mysql.Ed25519)))
		}
	}
	return errors.Join(errs...)
}

func (u *mysqlUser) Relations(known resource.Known) resource.Relations {
	r := u.relations(known, u.Ensure, mariaUser, accountName(u.account()))
	r.Offers = append(r.Offers, mysqlProduct().login(u.Name))
	if u.Ensure == absent {
		r.Offers = append(r.Offers, removalsOf(mariaUser))
	}
	return r
}

func (u *mysqlUser) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	return u.plan(ctx, h, func(v *mysqlView) (*resource.Change, error) {
		have := v.Users[u.account()]
		switch {
		case v.isFresh && comesWithServer(u.account()):
			return nil, errUnforeseeable
		case u.Ensure == absent && have == nil:
			return nil, nil
		case u.Ensure == absent:
			return u.planDrop(ctx, v)
		}
		return u.planPresent(v, have)
	})
}

func (u *mysqlUser) planPresent(v *mysqlView, have *mysql.User) (*resource.Change, error) {
	isNew := have == nil
	if isNew {
		have = &mysql.User{RequireSSL: "none"}
	}
	methods := u.methods(have.Methods)
	if len(methods) == 0 {
		return nil, errors.New("it would have no way to log in; give it a password, unix_socket = true or passwordless = true")
	}
	details, clauses := u.options(have)
	if !slices.Equal(methods, have.Methods) {
		details = append(describeMethods(have.Methods, methods, isNew), details...)
		clauses = slices.Insert(clauses, 0, mysql.Identified(methods))
		u.requirePlugins(v, methods)
	}
	if clauses == nil {
		return nil, nil
	}
	if err := u.checkLockOut(v, have, methods); err != nil {
		return nil, err
	}
	statement := " USER " + u.account().SQL() + " " + strings.Join(clauses, " ")
	change := v.change("set "+strings.Join(details, ", "), append(v.Unlogged(), "ALTER"+statement)...)
	if isNew {
		change = v.change(creation(details), append(v.Unlogged(), "CREATE"+statement)...)
	}
	change.Makes = []resource.Thing{u.thing(mariaUser, accountName(u.account())), mysqlProduct().login(u.Name)}
	return change, nil
}

// options returns the settings that differ, in words and in SQL, in the order that the statement wants.
func (u *mysqlUser) options(have *mysql.User) (details, clauses []string) {
	if u.RequireSSL != "" && u.RequireSSL != have.RequireSSL {
		details = append(details, "require_ssl "+u.RequireSSL)
		clauses = append(clauses, "REQUIRE "+u.RequireSSL)
	}
	if u.MaxConnections != nil && *u.MaxConnections != have.MaxConnections {
		details = append(details, "max_connections "+strconv.Itoa(*u.MaxConnections))
		clauses = append(clauses, "WITH MAX_USER_CONNECTIONS "+strconv.Itoa(*u.MaxConnections))
	}
	switch {
	case u.Locked == nil || *u.Locked == have.Locked:
	case *u.Locked:
		details = append(details, "locked")
		clauses = append(clauses, "ACCOUNT LOCK")
	default:
		details = append(details, "unlocked")
		clauses = append(clauses, "ACCOUNT UNLOCK")
	}
	return details, clauses
}

func isUnixSocket(m mysql.Method) bool { return m.Plugin == mysql.UnixSocket }

// methods returns the ways to log in that an account is to have, given those that it has.
func (u *mysqlUser) methods(have []mysql.Method) []mysql.Method {
	methods := slices.Clone(have)
	declares := u.Password != nil || u.PasswordHash != nil || u.Passwordless
	if declares && (!u.KeepPassword || !slices.ContainsFunc(have, mysql.Method.HasPassword)) {
		methods = u.withPassword(have)
	}
	switch {
	case u.UnixSocket == nil:
	case !*u.UnixSocket:
		methods = slices.DeleteFunc(methods, isUnixSocket)
	case !slices.ContainsFunc(methods, isUnixSocket):
		methods = slices.Insert(methods, 0, mysql.Method{Plugin: mysql.UnixSocket})
	}
	if u.UnixSocket != nil && *u.UnixSocket && !u.Passwordless { // it would make the check of the socket pointless
		methods = slices.DeleteFunc(methods, mysql.Method.IsOpen)
	}
	return methods
}

// withPassword puts the declared password in the place of every other, so that no old one goes on working.
func (u *mysqlUser) withPassword(have []mysql.Method) []mysql.Method {
	replacement := func(plugin string) mysql.Method {
		switch {
		case u.Password != nil:
			return mysql.WithPassword(cmp.Or(u.Plugin, plugin), *u.Password)
		case u.PasswordHash != nil:
			method, _ := mysql.WithHash(*u.PasswordHash)
			return method
		}
		return mysql.Method{Plugin: mysql.Native}
	}
	var methods []mysql.Method
	for _, m := range have {
		if m.IsPassword() {
			m = replacement(m.Plugin)
		}
		if !slices.Contains(methods, m) {
			methods = append(methods, m)
		}
	}
	if !slices.ContainsFunc(methods, mysql.Method.IsPassword) {
		methods = append(methods, replacement(mysql.Native))
	}
	return methods
}

// describeMethods words the difference between two lists of ways to log in, without their hashes.
func describeMethods(have, want []mysql.Method, isNew bool) []string {
	var details []string
	isAdded := func(m mysql.Method) bool { return m.IsPassword() && !slices.Contains(have, m) }
	switch i := slices.IndexFunc(want, isAdded); {
	case i < 0 && slices.ContainsFunc(have, mysql.Method.IsOpen) && !slices.ContainsFunc(want, mysql.Method.IsOpen):
		details = append(details, "no passwordless")
	case i >= 0 && want[i].IsOpen():
		details = append(details, "passwordless")
	case i >= 0 && isNew:
		details = append(details, "password")
	case i >= 0:
		details = append(details, "the password")
	}
	had := slices.ContainsFunc(have, isUnixSocket)
	has := slices.ContainsFunc(want, isUnixSocket)
	switch {
	case has && !had:
		details = append(details, "unix_socket")
	case had && !has:
		details = append(details, "no unix_socket")
	case details == nil:
		details = append(details, "only this password")
	}
	return details
}

func (u *mysqlUser) requirePlugins(v *mysqlView, methods []mysql.Method) {
	isEd25519 := func(m mysql.Method) bool { return m.Plugin == mysql.Ed25519 }
	if slices.ContainsFunc(methods, isEd25519) && !slices.Contains(v.Plugins, mysql.Ed25519) {
		v.missing = append(v.missing, resource.Requirement{
			Thing:   mysqlProduct().service(u.declared), // whose restart may load it
			Problem: "the server has not loaded ed25519; put plugin_load_add = auth_ed25519 in its configuration",
		})
	}
}

// checkLockOut refuses what would keep the next run from connecting.
func (u *mysqlUser) checkLockOut(v *mysqlView, have *mysql.User, methods []mysql.Method) error {
	if u.account() != v.Admin {
		return nil
	}
	c := v.client.Connection
	admits := func(m mysql.Method) bool {
		return m.Accepts(c.Password) || (isUnixSocket(m) && c.IsLocal() && u.Name == "root")
	}
	// If we have come in by a method that we do not know, that must stay.
	losesOne := slices.ContainsFunc(have.Methods, func(m mysql.Method) bool { return !slices.Contains(methods, m) })
	switch {
	case u.Locked != nil && *u.Locked:
		return u.lockOut("locked = true")
	case u.RequireSSL != have.RequireSSL && u.RequireSSL == "x509" && (c.SSLCert == "" || !v.UsesTLS):
		return u.lockOut(`require_ssl = "x509" without connection.ssl_cert`)
	case u.RequireSSL != have.RequireSSL && u.RequireSSL == "ssl" && !v.UsesTLS:
		return u.lockOut(`require_ssl = "ssl" on a connection without TLS`)
	case losesOne && !slices.ContainsFunc(methods, admits):
		return u.lockOut("this change to how it logs in")
	}
	return nil
}

func (u *mysqlUser) lockOut(what string) error {
	return fmt.Errorf("trueup connects as %s, so %s would lock it out; give this block a connection as another user", accountName(u.account()), what)
}

func (u *mysqlUser) planDrop(ctx context.Context, v *mysqlView) (*resource.Change, error) {
	if u.account() == v.Admin {
		return nil, u.lockOut(`ensure = "absent"`)
	}
	if !u.Force {
		defined, err := v.client.DefinedBy(ctx, u.account())
		if err != nil {
			return nil, err
		}
		problem := "it is the definer of " + firstFew(mysql.Describe(defined)) + ", which would fail without it; set force = true to drop it all the same"
		for _, object := range defined { // a plan passes if their databases are dropped first
			v.missing = append(v.missing, resource.Requirement{Thing: endOf(u.thing(mariaDatabase, object.Database)), Problem: problem})
		}
	}
	return v.change("drop", "DROP USER "+u.account().SQL()), nil
}
