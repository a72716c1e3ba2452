package states

import (
	"context"
	"slices"

	"trueup/internal/clients/mysql"
	"trueup/internal/host"
	"trueup/internal/resource"
)

var (
	_ reclaims = (*mysqlUser)(nil)
	_ reclaims = (*mysqlDatabase)(nil)
	_ reclaims = (*mysqlGrant)(nil)
)

// mysqlLogin is a mysqlConnection as a stored format, which leaves out the password.
type mysqlLogin struct {
	Host     string `json:"host,omitempty"`
	Port     int    `json:"port,omitempty"`
	Socket   string `json:"socket,omitempty"`
	User     string `json:"user,omitempty"`
	Password string `json:"-"`
	SSLMode  string `json:"ssl_mode,omitempty"`
	SSLCA    string `json:"ssl_ca,omitempty"`
	SSLCert  string `json:"ssl_cert,omitempty"`
	SSLKey   string `json:"ssl_key,omitempty"`
}

// mysqlTerms is all that it takes to find a thing again. It is a stored format.
type mysqlTerms struct {
	Login       mysqlLogin `json:"connection"`
	HasPassword bool       `json:"has_password,omitempty"`
	User        string     `json:"user,omitempty"`
	Host        string     `json:"host,omitempty"`
	Database    string     `json:"database,omitempty"`
	// These are a grant's. Privilege may be grantOption.
	Table     string `json:"table,omitempty"`
	Pattern   string `json:"database_pattern,omitempty"`
	Privilege string `json:"privilege,omitempty"`
}

const grantOption = "GRANT OPTION"

func (t mysqlTerms) account() mysql.Account { return mysql.Account{User: t.User, Host: t.Host} }

func (s *mysqlServer) hold(h *host.Reader, known resource.Known, ensure string, thing resource.Thing, way resource.Way, terms mysqlTerms) resource.Holding {
	terms.Login = mysqlLogin(s.Connection)
	terms.Login.Password = ""
	terms.HasPassword = s.Connection.Password != ""
	if terms.HasPassword {
		declaredPasswords(h).Store(terms.Login, s.Connection.Password)
	}
	held := mysqlProduct().hold(known, ensure, s.server(), thing, way)
	held.Terms = resource.Encode(terms)
	return held
}

func (d *mysqlDatabase) Holdings(_ context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	return []resource.Holding{d.hold(h, known, d.Ensure, d.thing(mariaDatabase, d.Name), resource.Leave, mysqlTerms{Database: d.Name})}
}

func (u *mysqlUser) Holdings(_ context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	return []resource.Holding{u.hold(h, known, u.Ensure, u.thing(mariaUser, accountName(u.account())), resource.Remove, mysqlTerms{User: u.Name, Host: u.Host})}
}

// named lists the block's privileges, with the grant option as one of them.
func (g *mysqlGrant) named() []string {
	if g.GrantOption != nil && *g.GrantOption {
		return append(slices.Clone(g.Privileges), grantOption)
	}
	return g.Privileges
}

func (g *mysqlGrant) Holdings(_ context.Context, h *host.Reader, known resource.Known) (held []resource.Holding) {
	for _, privilege := range g.named() {
		thing := mariaPrivilege.Named(privilege + " on " + g.level().SQL() + " for " + g.thing(mariaUser, accountName(g.account())).Name)
		terms := mysqlTerms{User: g.User, Host: g.Host, Database: g.Database, Table: g.Table, Pattern: g.DatabasePattern, Privilege: privilege}
		held = append(held, g.hold(h, known, g.Ensure, thing, resource.Revoke, terms))
	}
	return held
}

// reach reads the server of a held thing, or returns a *StaysError.
func (s *mysqlServer) reach(ctx context.Context, h *host.Reader, held resource.Held) (*mysqlView, mysqlTerms, error) {
	terms, err := resource.Decoded[mysqlTerms](held.Terms)
	if err != nil {
		return nil, terms, err
	}
	if mysql.Program(h) == "" || h.IsImage() {
		return nil, terms, mysqlProduct().uninstalled()
	}
	if password, isDeclared := declaredPasswords(h).Load(terms.Login); isDeclared && terms.HasPassword {
		terms.Login.Password = password.(string)
	}
	v := &mysqlView{client: mysql.For(h, mysql.Connection(terms.Login))}
	v.Server, err = v.client.Server(ctx)
	if err != nil {
		return nil, terms, mysqlProduct().unreachable(err.Error(), terms.HasPassword && terms.Login.Password == "")
	}
	return v, terms, nil
}

// revocation returns the block that revokes a held privilege, except for those that are spared.
func (t mysqlTerms) revocation(server mysqlServer, v *mysqlView, spared []string) *mysqlGrant {
	g := &mysqlGrant{Ensure: absent, User: t.User, Host: t.Host, Database: t.Database, Table: t.Table, DatabasePattern: t.Pattern, mysqlServer: server}
	g.Global = t.Database == "" && t.Pattern == ""
	if t.Privilege == grantOption {
		g.GrantOption = new(!slices.Contains(spared, grantOption))
	} else if !slices.Contains(spared, allPrivileges) {
		_, named := splitPrivileges([]string{t.Privilege}, g.level().Privileges(), absent, false)
		g.Privileges = slices.DeleteFunc(without(named, spared), func(name string) bool { return !slices.Contains(v.Privileges, name) })
	}
	return g
}

// Exists is that of all the MariaDB types.
func (s *mysqlServer) Exists(ctx context.Context, h *host.Reader, held resource.Held) (bool, error) {
	v, terms, err := s.reach(ctx, h, held)
	switch {
	case err != nil:
		return false, err
	case held.Thing.Kind == mariaDatabase:
		_, exists := v.Databases[v.stored(terms.Database)]
		return exists, nil
	case held.Thing.Kind == mariaUser || v.Users[terms.account()] == nil:
		return v.Users[terms.account()] != nil, nil
	}
	g := terms.revocation(*s, v, nil)
	levels := []mysql.Level{{Database: v.stored(g.level().Database), Table: v.stored(g.Table)}}
	if g.Database != "" && g.Table == "" { // as somebody may have granted it, with no escapes
		levels = append(levels, mysql.Level{Database: v.stored(g.Database)})
	}
	return slices.ContainsFunc(levels, func(level mysql.Level) bool {
		have := v.Grant(g.account(), level)
		return !sameGrant(have, g.applyTo(v, have))
	}), nil
}

// TakeBack is that of all the MariaDB types.
func (s *mysqlServer) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	v, terms, err := s.reach(ctx, h, held)
	server := mysqlServer{Connection: mysqlConnection(terms.Login), declared: s.declared}
	switch {
	case err != nil:
		return nil, err
	case held.Thing.Kind == mariaDatabase:
		return nil, resource.StaysForGood(holdsData)
	case comesWithServer(terms.account()):
		return nil, resource.StaysForGood("%s comes with the server", accountName(terms.account()))
	case held.Thing.Kind == mariaUser:
		return server.takeBackUser(ctx, h, held, terms, pruning)
	}
	changes, err := terms.revocation(server, v, server.grantedByOthers(v, held, terms, pruning)).Plan(ctx, h)
	if changes == nil && err == nil {
		return nil, resource.StaysForGood(grantedOtherwise)
	}
	return asTakingBack("%s from "+server.thing(mariaUser, accountName(terms.account())).Name, changes, err)
}

func (s *mysqlServer) takeBackUser(ctx context.Context, h *host.Reader, held resource.Held, terms mysqlTerms, pruning resource.Pruning) ([]resource.Change, error) {
	if err := checkAccountUnused(held, accountName(terms.account()), s.declared, pruning, func(other resource.Held) bool {
		theirs, _ := resource.Decoded[mysqlTerms](other.Terms) // its own states report an error
		return theirs.account() == terms.account() || theirs.Login.User == terms.User
	}); err != nil {
		return nil, err
	}
	login := mysqlProduct().login(terms.User)
	for thing, address := range s.declared.Needed(login.Kind) {
		if thing == login {
			return nil, &resource.StaysError{Why: address + " connects as it", Quietly: true}
		}
	}
	changes, err := (&mysqlUser{Name: terms.User, Host: terms.Host, Ensure: absent, mysqlServer: *s}).Plan(ctx, h)
	return asTakingBack("%s the "+string(mariaUser)+" "+held.Thing.Name, changes, err)
}

// grantedByOthers lists the privileges that blocks which stay give the same account at the same level.
func (s *mysqlServer) grantedByOthers(v *mysqlView, held resource.Held, terms mysqlTerms, pruning resource.Pruning) (granted []string) {
	own := terms.revocation(*s, v, nil)
	isAlike := func(other *mysqlGrant) bool {
		isUnescaped := own.Table == "" && own.Database != "" && other.DatabasePattern == own.Database
		return other.account() == own.account() && (other.level() == own.level() || isUnescaped)
	}
	for _, block := range s.declared.All(mariaPrivilege) {
		if other, ok := block.Resource.(*mysqlGrant); ok && !block.Removal && other.server() == s.server() && isAlike(other) {
			granted = append(granted, other.named()...)
		}
	}
	for _, neighbour := range stayingNeighbours(held, pruning) {
		if other, err := resource.Decoded[mysqlTerms](neighbour.Terms); err == nil && isAlike(other.revocation(*s, v, nil)) {
			granted = append(granted, other.Privilege)
		}
	}
	return granted
}
