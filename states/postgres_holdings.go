package states

import (
	"context"
	"maps"
	"slices"
	"strings"

	"trueup/internal/clients/postgres"
	"trueup/internal/host"
	"trueup/internal/resource"
)

var (
	_ reclaims = (*postgresRole)(nil)
	_ reclaims = (*postgresDatabase)(nil)
	_ reclaims = (*postgresSchema)(nil)
	_ reclaims = (*postgresTablespace)(nil)
	_ reclaims = (*postgresExtension)(nil)
	_ reclaims = (*postgresGrant)(nil)
)

const pgMembership resource.Kind = "PostgreSQL membership"

// postgresLogin is a postgresConnection as a stored format, which leaves out the password.
type postgresLogin struct {
	Host     string `json:"host,omitempty"`
	Port     int    `json:"port,omitempty"`
	User     string `json:"user,omitempty"`
	Password string `json:"-"`
	Database string `json:"database,omitempty"`
	SSLMode  string `json:"ssl_mode,omitempty"`
	SSLCA    string `json:"ssl_ca,omitempty"`
	SSLCert  string `json:"ssl_cert,omitempty"`
	SSLKey   string `json:"ssl_key,omitempty"`
	RunAs    string `json:"run_as,omitempty"`
}

// postgresTerms is all that it takes to find a thing again. It is a stored format.
type postgresTerms struct {
	Login       postgresLogin `json:"connection"`
	HasPassword bool          `json:"has_password,omitempty"`
	// Name is that of the thing, of a membership's group, or of a grant's one object.
	Name     string `json:"name,omitempty"`
	Database string `json:"database,omitempty"`
	// Role has the membership or the privilege. The rest are a grant's.
	Role      string `json:"role,omitempty"`
	Privilege string `json:"privilege,omitempty"`
	On        string `json:"on,omitempty"`
	Schema    string `json:"schema,omitempty"`
	All       bool   `json:"all,omitempty"`
	CreatedBy string `json:"created_by,omitempty"`
}

func (s *postgresServer) hold(h *host.Reader, known resource.Known, ensure string, thing resource.Thing, way resource.Way, terms postgresTerms) resource.Holding {
	terms.Login = postgresLogin(s.Connection)
	terms.Login.Password = ""
	terms.HasPassword = s.Connection.Password != ""
	if terms.HasPassword {
		declaredPasswords(h).Store(terms.Login, s.Connection.Password)
	}
	held := postgresProduct().hold(known, ensure, s.server(), thing, way)
	held.Terms = resource.Encode(terms)
	return held
}

// holdOwn returns the holdings of a block that owns one thing.
func (s *postgresServer) holdOwn(h *host.Reader, known resource.Known, ensure string, kind resource.Kind, name, database string) []resource.Holding {
	way := resource.Leave
	if kind == pgRole || kind == pgExtension {
		way = resource.Remove
	}
	return []resource.Holding{s.hold(h, known, ensure, s.thing(kind, name, database), way, postgresTerms{Name: name, Database: database})}
}

func (d *postgresDatabase) Holdings(_ context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	return d.holdOwn(h, known, d.Ensure, pgDatabase, d.Name, "")
}

func (s *postgresSchema) Holdings(_ context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	return s.holdOwn(h, known, s.Ensure, pgSchema, s.Name, s.Database)
}

func (t *postgresTablespace) Holdings(_ context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	return t.holdOwn(h, known, t.Ensure, pgTablespace, t.Name, "")
}

func (e *postgresExtension) Holdings(_ context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	return e.holdOwn(h, known, e.Ensure, pgExtension, e.Name, e.Database)
}

func (s *postgresServer) membership(role, group string) resource.Thing {
	return pgMembership.Named("of " + showName(role) + " in " + s.thing(pgRole, group, "").Name)
}

func (r *postgresRole) Holdings(_ context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	held := r.holdOwn(h, known, r.Ensure, pgRole, r.Name, "")
	if r.Ensure == absent {
		return held
	}
	for _, group := range r.MemberOf {
		held = append(held, r.hold(h, known, present, r.membership(r.Name, group), resource.Revoke, postgresTerms{Name: group, Role: r.Name}))
	}
	if known.IsLate("member_of") {
		held = append(held, resource.Holding{Thing: pgMembership.Named(""), Unnamed: true})
	}
	return held
}

func (g *postgresGrant) Holdings(_ context.Context, h *host.Reader, known resource.Known) (held []resource.Holding) {
	objects := without(g.Objects, nil)
	for i, target := range g.targetNames() {
		for _, privilege := range g.Privileges {
			terms := postgresTerms{Database: g.Database, Role: g.Role, Privilege: privilege, On: g.On, Schema: g.Schema, All: g.All, CreatedBy: g.CreatedBy}
			if i < len(objects) {
				terms.Name = objects[i]
			}
			thing := pgPrivilege.Named(privilege + " on " + target + " for " + g.thing(pgRole, g.Role, g.Database).Name)
			held = append(held, g.hold(h, known, g.Ensure, thing, resource.Revoke, terms))
		}
	}
	return held
}

// reach reads the server of a held thing, or returns a *StaysError.
func (s *postgresServer) reach(ctx context.Context, h *host.Reader, held resource.Held) (*postgresView, postgresTerms, error) {
	terms, err := resource.Decoded[postgresTerms](held.Terms)
	if err != nil {
		return nil, terms, err
	}
	if !h.Has("psql") || h.IsImage() {
		return nil, terms, postgresProduct().uninstalled()
	}
	server := &postgresServer{Connection: postgresConnection(terms.Login), declared: s.declared}
	if password, isDeclared := declaredPasswords(h).Load(terms.Login); isDeclared && terms.HasPassword {
		server.Connection.Password = password.(string)
	}
	v := &postgresView{postgresServer: server, client: postgres.For(h, postgres.Connection(server.Connection))}
	v.Cluster, err = v.client.Cluster(ctx)
	if err != nil {
		return nil, terms, postgresProduct().unreachable(err.Error(), terms.HasPassword && server.Connection.Password == "")
	}
	return v, terms, nil
}

// Exists is that of all the PostgreSQL types.
func (s *postgresServer) Exists(ctx context.Context, h *host.Reader, held resource.Held) (bool, error) {
	v, terms, err := s.reach(ctx, h, held)
	if err != nil || (terms.Database != "" && v.Databases[terms.Database] == nil) {
		return false, err
	}
	switch held.Thing.Kind {
	case pgRole:
		return v.Roles[terms.Name] != nil, nil
	case pgDatabase:
		return v.Databases[terms.Name] != nil, nil
	case pgTablespace:
		return v.Tablespaces[terms.Name] != nil, nil
	case pgMembership:
		return isMemberOf(v.Roles[terms.Role], terms.Name), nil
	case pgPrivilege:
		g := terms.revocation(v.postgresServer)
		objects, err := g.targets(ctx, v)
		_, revoked := g.wanted(v.Version)
		return slices.ContainsFunc(objects, func(o postgres.Object) bool {
			return comparePrivileges(slices.Concat(o.ACL, o.ColumnACL), g.Role, nil, revoked, nil).revoke != nil
		}), stayIfFailed(err)
	}
	catalog, err := v.client.Catalog(ctx, terms.Database)
	if err != nil {
		return false, stayIfFailed(err)
	}
	if held.Thing.Kind == pgExtension {
		return catalog.Extensions[terms.Name] != nil, nil
	}
	_, hasSchema := catalog.Schemas[terms.Name]
	return hasSchema, nil
}

func stayIfFailed(err error) error {
	_, err = asTakingBack("", nil, err)
	return err
}

func isMemberOf(role *postgres.Role, group string) bool {
	return role != nil && slices.ContainsFunc(role.MemberOf, func(m postgres.Membership) bool { return m.Role == group })
}

// TakeBack is that of all the PostgreSQL types.
func (s *postgresServer) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	v, terms, err := s.reach(ctx, h, held)
	if err != nil {
		return nil, err
	}
	var changes []resource.Change
	summary := "%s the " + string(held.Thing.Kind) + " " + held.Thing.Name
	switch held.Thing.Kind {
	case pgRole:
		if err := v.checkRoleUnused(held, terms.Name, pruning); err != nil {
			return nil, err
		}
		changes, err = (&postgresRole{Name: terms.Name, Ensure: absent, postgresServer: *v.postgresServer}).Plan(ctx, h)
	case pgMembership:
		summary = "have the PostgreSQL role " + showName(terms.Role) + " %s"
		changes, err = (&postgresRole{Name: terms.Role, Ensure: present, NotMemberOf: []string{terms.Name}, postgresServer: *v.postgresServer}).Plan(ctx, h)
	case pgExtension:
		changes, err = v.plan(ctx, h, absent, func(v *postgresView) (*resource.Change, error) {
			return v.dropUnusedExtension(ctx, held, terms, pruning)
		})
	case pgPrivilege:
		summary = "%s from " + v.thing(pgRole, terms.Role, terms.Database).Name
		changes, err = v.plan(ctx, h, absent, func(v *postgresView) (*resource.Change, error) { return v.revokeUndeclared(ctx, held, terms, pruning) })
	default:
		err = resource.StaysForGood(holdsData)
	}
	return asTakingBack(summary, changes, err)
}

func (v *postgresView) checkRoleUnused(held resource.Held, name string, pruning resource.Pruning) error {
	at := held.Thing.Path
	for _, member := range slices.Sorted(maps.Keys(v.Roles)) {
		leaves := pruning.IsGoing(v.membership(member, name).In(at)) || pruning.IsGone(v.thing(pgRole, member, "").In(at))
		if isMemberOf(v.Roles[member], name) && member != v.Admin && !leaves {
			return &resource.StaysError{Why: showName(member) + " is a member of it", Quietly: true}
		}
	}
	return checkAccountUnused(held, name, v.declared, pruning, func(other resource.Held) bool {
		terms, _ := resource.Decoded[postgresTerms](other.Terms) // its own states report an error
		return terms.Role == name || terms.CreatedBy == name || terms.Login.User == name
	})
}

func (v *postgresView) dropUnusedExtension(ctx context.Context, held resource.Held, terms postgresTerms, pruning resource.Pruning) (*resource.Change, error) {
	dependants, err := v.client.Dependants(ctx, terms.Database, terms.Name)
	if err != nil {
		return nil, err
	}
	for _, dependant := range dependants {
		if !pruning.IsGone(v.thing(pgExtension, dependant.Extension, terms.Database).In(held.Thing.Path)) {
			return nil, &resource.StaysError{Why: dependant.What + " would go with it", Quietly: true}
		}
	}
	return v.change("drop", terms.Database, "DROP EXTENSION "+postgres.Ident(terms.Name)), nil
}

// revocation returns the block that revokes a held privilege.
func (t postgresTerms) revocation(server *postgresServer) *postgresGrant {
	g := &postgresGrant{
		Ensure: absent, Role: t.Role, Privileges: []string{t.Privilege}, On: t.On, Database: t.Database, Schema: t.Schema,
		All: t.All, CreatedBy: t.CreatedBy, postgresServer: *server,
	}
	if t.Name != "" {
		g.Objects = []string{t.Name}
	}
	return g
}

// covers reports whether a block names a privilege on one of the objects of another.
func (g *postgresGrant) covers(other *postgresGrant, object postgres.Object, privilege string) bool {
	isAlike := g.Role == other.Role && g.On == other.On && g.Database == other.Database && g.Schema == other.Schema && g.CreatedBy == other.CreatedBy
	namesIt := g.Objects == nil || slices.ContainsFunc(g.Objects, func(name string) bool {
		return name == object.Name || (strings.Contains(name, "(") && sameSignature(object.Signature, name))
	})
	return isAlike && namesIt && (slices.Contains(g.Privileges, privilege) || slices.Contains(g.Privileges, allPrivileges))
}

// revokeUndeclared spares what another block grants, and what an owner or PUBLIC has without any grant.
func (v *postgresView) revokeUndeclared(ctx context.Context, held resource.Held, terms postgresTerms, pruning resource.Pruning) (*resource.Change, error) {
	var others []*postgresGrant
	for _, block := range v.declared.All(pgPrivilege) {
		if other, ok := block.Resource.(*postgresGrant); ok && !block.Removal && other.server() == v.server() && !slices.Contains(others, other) {
			others = append(others, other)
		}
	}
	for _, neighbour := range stayingNeighbours(held, pruning) {
		other, _ := resource.Decoded[postgresTerms](neighbour.Terms) // its own turn reports an error
		others = append(others, other.revocation(v.postgresServer))
	}
	g := terms.revocation(v.postgresServer)
	objects, err := g.targets(ctx, v)
	if err != nil {
		return nil, err
	}
	objects = slices.Clone(objects)
	for i, object := range objects {
		isSpared := func(e postgres.Entry) bool {
			isSame := func(own postgres.Entry) bool { return own.Grantee == e.Grantee && own.Privilege == e.Privilege }
			isStock := g.On == "schema" && object.Name == "public" && isSame(postgres.Entry{Grantee: postgres.Public, Privilege: "USAGE"})
			return e.Grantee == g.Role && (isStock || slices.ContainsFunc(g.kind().InitialACL(object.Owner), isSame) ||
				slices.ContainsFunc(others, func(other *postgresGrant) bool { return other.covers(g, object, e.Privilege) }))
		}
		objects[i].ACL = slices.DeleteFunc(slices.Clone(object.ACL), isSpared)
		objects[i].ColumnACL = slices.DeleteFunc(slices.Clone(object.ColumnACL), isSpared)
	}
	change, err := g.planObjects(v, objects)
	if change == nil && err == nil {
		return nil, resource.StaysForGood(grantedOtherwise)
	}
	return change, err
}
