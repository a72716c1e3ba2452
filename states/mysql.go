package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"trueup/internal/clients/mysql"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// The things of a MariaDB server.
const (
	mariaUser      resource.Kind = "MariaDB user"
	mariaDatabase  resource.Kind = "MariaDB database"
	mariaPrivilege resource.Kind = "MariaDB privilege"
)

func mysqlProduct() databaseProduct {
	return databaseProduct{
		name:     "MariaDB",
		units:    []string{"mariadb", "mysql", "mysqld"},
		packages: []string{"mariadb-server", "default-mysql-server", "MariaDB-server", "mariadb", "mariadb-client", "default-mysql-client"},
		dataDirs: []string{"/var/lib/mysql", "/var/lib/mariadb"},
	}
}

// mysqlConnection is mysql.Connection as an argument.
type mysqlConnection struct {
	// A host's name or address. Without it, or with `"localhost"` and no port, the local socket.
	Host string `arg:"host"`
	// The TCP port. With a `host`, 3306.
	Port int `arg:"port"`
	// The socket, if it is not where the client was built to look.
	Socket string `arg:"socket,path"`
	// The user to connect as, who must be able to read the database `mysql`. Without it, `root`.
	User string `arg:"user"`
	// Its password.
	Password string `arg:"password,secret"`
	// Whether to use TLS. Without it, `"verify-full"` if there is an `ssl_ca`, and otherwise the client's default.
	SSLMode string `arg:"ssl_mode" enum:"disable,prefer,verify-full"`
	// The certificates that the server's is checked against.
	SSLCA string `arg:"ssl_ca,path"`
	// A client certificate.
	SSLCert string `arg:"ssl_cert,path"`
	// Its key.
	SSLKey string `arg:"ssl_key,path"`
}

// mysqlServer is the part that the MariaDB types share.
type mysqlServer struct {
	// How to reach the server. Without it, by the local socket, as `root`.
	Connection mysqlConnection `arg:"connection"`

	declared resource.Declared
}

func (*mysqlServer) Traits() resource.Traits { return resource.Traits{NeedsRunningMachine: true} }

func (s *mysqlServer) SetDeclared(d resource.Declared) { s.declared = d }

func (s *mysqlServer) checkConnection() error {
	c := s.Connection
	if c.Socket != "" && !mysql.Connection(c).IsLocal() {
		return resource.BadArg("connection", "socket cannot go together with host or port")
	}
	return checkConnection(c.Port, c.Host, c.User, c.Password)
}

// server tells this server from others. It is "" for the default one.
func (s *mysqlServer) server() string {
	c := mysql.Connection(s.Connection)
	if c.IsLocal() {
		return c.Socket
	}
	return cmp.Or(c.Host, "127.0.0.1") + ":" + strconv.Itoa(cmp.Or(c.Port, mysql.DefaultPort))
}

func (s *mysqlServer) thing(kind resource.Kind, name string) resource.Thing {
	return databaseThing(kind, name, "", s.server())
}

// relations are those of a block that owns one thing.
func (s *mysqlServer) relations(known resource.Known, ensure string, kind resource.Kind, name string) resource.Relations {
	r := databaseRelations(mysqlProduct(), known, ensure, s.thing(kind, name), databaseThing(kind, name, "", ""))
	r.Needs = append(r.Needs, s.connectionNeeds()...)
	return r
}

func (s *mysqlServer) connectionNeeds() []resource.Need {
	c := s.Connection
	needs := connectionFileNeeds(c.SSLCA, c.SSLCert, c.SSLKey)
	if c.User != "" {
		needs = append(needs, resource.Need{Thing: mysqlProduct().login(c.User), Why: "user that it connects as"})
	}
	return needs
}

func accountName(a mysql.Account) string { return a.User + "@" + a.Host }

// checkMySQLName refuses a name that the server would alter or cannot hold.
func checkMySQLName(arg, name string, maxLength int) error {
	switch {
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(c rune) bool { return c == 0 || c > 0xFFFF }):
		return resource.BadArg(arg, "MariaDB takes no NUL character in a name, and none beyond U+FFFF")
	case strings.HasSuffix(name, " "):
		return resource.BadArg(arg, "a name cannot end with a space")
	case utf8.RuneCountInString(name) > maxLength:
		return resource.BadArg(arg, "it can have at most %d characters", maxLength)
	}
	return nil
}

const (
	maxMySQLName = 64
	maxMySQLUser = 128
	maxMySQLHost = 255
)

func checkMySQLHost(name string) error {
	if name == "" {
		return resource.BadArg("host", `it cannot be empty; "%%" stands for any host`)
	}
	return errors.Join(plainText("host", name, " \t'@"), checkMySQLName("host", name, maxMySQLHost))
}

// mysqlView is a server as one block's Plan sees it.
type mysqlView struct {
	*mysql.Server
	client *mysql.Client
	// isFresh means that the server has yet to be installed, and Server is empty.
	isFresh bool
	// missing is what the block needs and the server lacks.
	missing []resource.Requirement
}

// plan reads the server, and has a type work out its one change.
func (s *mysqlServer) plan(ctx context.Context, h *host.Reader, planner func(*mysqlView) (*resource.Change, error)) ([]resource.Change, error) {
	product := mysqlProduct()
	v := &mysqlView{client: mysql.For(h, mysql.Connection(s.Connection))}
	if mysql.Program(h) != "" {
		server, err := v.client.Server(ctx)
		if err != nil {
			return product.planUnseen(s.declared, s.Connection.User, err)
		}
		v.Server = server
	} else {
		v.missing = product.notInstalled(s.declared, "mariadb")
		if s.server() != "" || product.hasData(h) {
			return product.awaitServer(v.missing), nil
		}
		v.Server = &mysql.Server{Privileges: mysql.Level{}.Privileges()}
		v.isFresh = true
	}
	change, err := planner(v)
	switch {
	case errors.Is(err, errUnforeseeable):
		return product.awaitServer(v.missing), nil
	case err != nil || change == nil:
		return nil, err
	case v.ReadOnly: // root could write all the same, and the replica would then differ from its primary
		return nil, fmt.Errorf("the server is read-only, as a replica is; run this on the primary: %s", change.Summary)
	}
	change.Missing = v.missing
	return []resource.Change{*change}, nil
}

func (v *mysqlView) change(summary string, statements ...string) *resource.Change {
	return &resource.Change{Summary: summary, Apply: func(ctx context.Context, _ *host.Writer) error { return v.client.Exec(ctx, statements...) }}
}

// stored returns the name of a database or a table as the server keeps it.
func (v *mysqlView) stored(name string) string {
	if v.FoldsCase {
		return strings.ToLower(name)
	}
	return name
}

// comesWithServer reports whether an account is one that the server's package makes.
func comesWithServer(a mysql.Account) bool {
	return a.Host == "localhost" && (a.User == "root" || a.User == "mysql" || a.User == "mariadb.sys")
}
