// Package mysql reads and changes a MariaDB server through its client program. Statements go by standard
// input and the connection by a pipe, so nothing of either is among the program's arguments.
package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/clients/dbserver"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// DefaultPort is the port of a Connection that names a host and no port.
const DefaultPort = 3306

// Connection says how to reach a server. The zero Connection is the local socket, as root.
type Connection struct {
	Host                            string
	Port                            int
	Socket, User, Password          string
	SSLMode, SSLCA, SSLCert, SSLKey string
}

// IsLocal reports whether it goes by a Unix socket.
func (c Connection) IsLocal() bool { return c.Port == 0 && (c.Host == "" || c.Host == "localhost") }

// options returns the connection as an option file.
func (c Connection) options() string {
	var file strings.Builder
	file.WriteString("[client]\n")
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`)
	set := func(name, value string) {
		if value != "" {
			file.WriteString(name + `="` + escape.Replace(value) + "\"\n")
		}
	}
	set("user", cmp.Or(c.User, "root"))
	set("password", c.Password)
	if c.IsLocal() {
		set("protocol", "socket")
		set("socket", c.Socket)
	} else {
		set("protocol", "tcp")
		set("host", cmp.Or(c.Host, "127.0.0.1"))
		set("port", strconv.Itoa(cmp.Or(c.Port, DefaultPort)))
	}
	set("ssl-ca", c.SSLCA)
	set("ssl-cert", c.SSLCert)
	set("ssl-key", c.SSLKey)
	switch {
	case c.SSLMode == "disable":
		set("ssl", "0")
	case c.SSLMode == "verify-full" || (c.SSLMode == "" && c.SSLCA != ""):
		set("ssl", "1")
		set("ssl-verify-server-cert", "1")
	case c.SSLMode == "prefer":
		set("ssl-verify-server-cert", "0")
	}
	return file.String()
}

// Client is one server, as one user sees it. Its answers are shared until the machine changes.
type Client struct {
	Connection
	host    *host.Reader
	answers *dbserver.Answers
}

// For returns the run's client for a connection.
func For(h *host.Reader, c Connection) *Client {
	return host.Shared(h, fmt.Sprintf("%#v", c), func() *Client {
		return &Client{Connection: c, host: h, answers: dbserver.NewAnswers(h)}
	})
}

// Program returns the client program that is installed, or "".
func Program(h *host.Reader) string { return cmp.Or(h.Which("mariadb"), h.Which("mysql")) }

// Ident quotes a name for SQL, whatever sql_mode is.
func Ident(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Literal quotes text for SQL, under the sql_mode of the preamble.
func Literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// preamble makes the session independent of the server's defaults. A GRANT must never create a user.
const preamble = "SET NAMES utf8mb4; SET SESSION sql_mode = 'NO_BACKSLASH_ESCAPES,NO_AUTO_CREATE_USER', " +
	"sql_select_limit = 18446744073709551615, autocommit = 1, lock_wait_timeout = 60;\n"

var errorLine = lazy.Regexp(`(?m)^ERROR (\d+)(?: \(\w+\))?(?: at line \d+)?: `)

func (c *Client) run(ctx context.Context, script string) (string, error) {
	// With --defaults-file it reads no other option file. Without --skip-reconnect it could go on without the preamble.
	cmd := host.Tool()
	cmd.Script = "exec " + host.ShellQuote(Program(c.host)) + " --defaults-file=/dev/fd/4 --batch --binary-mode --skip-column-names --skip-reconnect" +
		" --local-infile=0 --connect-timeout=15 --default-character-set=utf8mb4 4<<'END'\n" + c.options() + "END\n"
	cmd.DropEnv = []string{"MYSQL_", "MARIADB_", "LIBMYSQL_"}
	cmd.Stdin = preamble + script
	out, err := c.host.Run(ctx, cmd)
	if err != nil || out.Code == 0 {
		return out.Stdout, err
	}
	// What comes before the error is the statement, which may hold a hash.
	found := errorLine().FindAllStringSubmatchIndex(out.Stderr, -1)
	if found == nil {
		return "", out.Err("mariadb")
	}
	last := found[len(found)-1]
	said := strings.TrimSpace(out.Stderr[last[1]:])
	switch out.Stderr[last[2]:last[3]] {
	case "2002", "2003":
		problem := "connect to MariaDB: " + said
		if c.IsLocal() {
			problem += "; declare its service, or set connection.socket"
		}
		return "", &dbserver.DownError{Problem: problem}
	case "1044", "1045", "1142", "1698", "4151": // access is denied, or the account is locked
		return "", &dbserver.LoginError{Problem: "MariaDB says " + said}
	}
	return "", errors.New("MariaDB says " + said)
}

// rows splits the client's output. A field is never NULL, which would read as that word.
func rows(out string) [][]string {
	unescape := strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\t`, "\t", `\0`, "\x00")
	var all [][]string
	for line := range strings.Lines(out) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i := range fields {
			fields[i] = unescape.Replace(fields[i])
		}
		all = append(all, fields)
	}
	return all
}

// Object is a table, a view, a routine, a trigger or an event.
type Object struct{ Kind, Database, Name string }

// objects runs queries that each select the fields of an Object.
func (c *Client) objects(ctx context.Context, queries string) ([]Object, error) {
	return dbserver.Ask(ctx, c.answers, "", queries, func() ([]Object, error) {
		out, err := c.run(ctx, queries)
		var objects []Object
		for _, row := range rows(out) {
			if len(row) != 3 {
				return nil, errUnknownRow
			}
			objects = append(objects, Object{Kind: strings.ToLower(row[0]), Database: row[1], Name: row[2]})
		}
		return objects, err
	})
}

var errUnknownRow = errors.New("read the answer of mariadb: it has a row of an unknown form")

// Exec runs statements one after another.
func (c *Client) Exec(ctx context.Context, statements ...string) error {
	defer c.answers.Forget()
	_, err := c.run(ctx, strings.Join(statements, ";\n")+";\n")
	return err
}

// Contents lists the tables, views, routines and events of a database.
func (c *Client) Contents(ctx context.Context, database string) ([]Object, error) {
	name := Literal(database)
	objects, err := c.objects(ctx, `
SELECT IF(table_type = 'VIEW', 'view', 'table'), table_schema, table_name FROM information_schema.tables WHERE table_schema = `+name+` ORDER BY 1, 3;
SELECT routine_type, routine_schema, routine_name FROM information_schema.routines WHERE routine_schema = `+name+` ORDER BY 3;
SELECT 'event', event_schema, event_name FROM information_schema.events WHERE event_schema = `+name+` ORDER BY 3;
`)
	// information_schema may compare without regard to case.
	return slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return o.Database != database }), err
}

// DefinedBy lists the views, routines, triggers and events that run as an account, and would fail without it.
func (c *Client) DefinedBy(ctx context.Context, account Account) ([]Object, error) {
	where := " WHERE BINARY definer = " + Literal(account.User+"@"+account.Host)
	return c.objects(ctx, `
SELECT 'view', table_schema, table_name FROM information_schema.views`+where+` AND security_type = 'DEFINER';
SELECT routine_type, routine_schema, routine_name FROM information_schema.routines`+where+` AND security_type = 'DEFINER';
SELECT 'trigger', trigger_schema, trigger_name FROM information_schema.triggers`+where+`;
SELECT 'event', event_schema, event_name FROM information_schema.events`+where+`;
`)
}

// Describe words objects for a message.
func Describe(objects []Object) []string {
	var names []string
	for _, o := range objects {
		names = append(names, o.Kind+" "+o.Database+"."+o.Name)
	}
	return names
}
