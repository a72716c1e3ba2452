// Package postgres reads and changes a PostgreSQL server through psql. Statements go by standard
// input and the connection by the environment, so nothing of either is among psql's arguments.
package postgres

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"trueup/internal/clients/dbserver"
	"trueup/internal/host"
)

// DefaultPort is the port of a Connection that names none.
const DefaultPort = 5432

// Connection says how to reach a server. The zero Connection is the local socket, as postgres.
type Connection struct {
	// Host is a name, an address, or the directory of a socket.
	Host                            string
	Port                            int
	User, Password, Database        string
	SSLMode, SSLCA, SSLCert, SSLKey string
	// RunAs is the account that runs psql.
	RunAs string
}

// IsLocal reports whether it goes by a Unix socket.
func (c Connection) IsLocal() bool { return c.Host == "" || strings.HasPrefix(c.Host, "/") }

// MaintenanceDatabase is the database that is connected to for what belongs to the whole server.
func (c Connection) MaintenanceDatabase() string { return cmp.Or(c.Database, "postgres") }

func (c Connection) account() string {
	if c.RunAs == "" && c.IsLocal() && c.Password == "" && os.Geteuid() == 0 {
		return "postgres"
	}
	return c.RunAs
}

// Client is one server, as one user sees it. Its answers are shared until the machine changes.
type Client struct {
	Connection
	host    *host.Reader
	answers *dbserver.Answers
	// expected has the databases and schemas that a plan is to create.
	expected sync.Map
}

// For returns the run's client for a connection.
func For(h *host.Reader, c Connection) *Client {
	return host.Shared(h, fmt.Sprintf("%#v", c), func() *Client {
		return &Client{Connection: c, host: h, answers: dbserver.NewAnswers(h)}
	})
}

// Ident quotes a name for SQL.
func Ident(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// Literal quotes text for SQL, whatever standard_conforming_strings is.
func Literal(text string) string {
	return "E'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}

// preamble takes back the settings by which a database's owner could have our statements run as another
// role, or call the owner's functions. A statement that waits for a lock holds up all behind it, so it gives up.
const preamble = "SET ROLE NONE; SET search_path = pg_catalog, pg_temp; SET client_min_messages = error; SET lock_timeout = '1min';\n"

// unwrapped returns the program that Debian's pg_wrapper would run for psql or pg_isready, which is always the
// newest. That Perl script takes several times as long as a query.
func (c *Client) unwrapped(program string) string {
	if target, _ := os.Readlink(c.host.Which(program)); filepath.Base(target) != "pg_wrapper" {
		return program
	}
	const root = "/usr/lib/postgresql/"
	installed, _ := filepath.Glob(root + "*/bin/" + program) // the pattern is valid
	newest := 0
	for _, path := range installed {
		version, _, _ := strings.Cut(strings.TrimPrefix(path, root), "/")
		if major, _ := strconv.Atoi(version); major > newest {
			newest = major
			program = path
		}
	}
	return program
}

func (c *Client) command(database string, argv ...string) host.Command {
	cmd := host.Tool(argv...)
	cmd.Argv[0] = c.unwrapped(argv[0])
	cmd.User = c.account()
	cmd.Dir = "/"
	cmd.DropEnv = []string{"PG", "PSQL"}
	for name, value := range map[string]string{
		"PGHOST":            c.Host,
		"PGPORT":            strconv.Itoa(cmp.Or(c.Port, DefaultPort)),
		"PGUSER":            cmp.Or(c.User, "postgres"),
		"PGPASSWORD":        c.Password,
		"PGPASSFILE":        "/dev/null/none",
		"PGDATABASE":        database, // unlike --dbname, this is never read as a URI or as settings
		"PGSSLMODE":         c.SSLMode,
		"PGSSLROOTCERT":     c.SSLCA,
		"PGSSLCERT":         c.SSLCert,
		"PGSSLKEY":          c.SSLKey,
		"PGCLIENTENCODING":  "UTF8",
		"PGCONNECT_TIMEOUT": "15",
		"PGAPPNAME":         "trueup",
	} {
		if value != "" {
			cmd.Env[name] = value
		}
	}
	return cmd
}

// run gives psql a script for a database, or with "" for the maintenance database.
func (c *Client) run(ctx context.Context, database, script string) (string, error) {
	database = cmp.Or(database, c.MaintenanceDatabase())
	cmd := c.command(database, "psql", "--no-psqlrc", "--no-password", "--quiet", "--no-align", "--tuples-only",
		"--set=ON_ERROR_STOP=1", "--set=SHOW_CONTEXT=never")
	cmd.Stdin = preamble + script
	if cmd.User != "" {
		account, err := c.host.LookupUser(ctx, cmd.User)
		if err != nil {
			return "", err
		}
		if account == nil {
			return "", &dbserver.DownError{Problem: "there is no account " + cmd.User + " to run psql as; install the server, or give a connection"}
		}
	}
	const connectionFailed = 2
	for tries := 1; ; tries++ {
		out, err := c.host.Run(ctx, cmd)
		if err != nil || out.Code == 0 {
			return out.Stdout, err
		}
		said := strings.TrimPrefix(strings.TrimSpace(out.Stderr), "psql: error: ")
		if out.Code != connectionFailed {
			return "", errors.New("PostgreSQL says " + strings.Join(strings.Fields(said), " "))
		}
		err = c.whyNotConnected(ctx, database, said)
		// The server may have come up between the two questions. A connection that broke later is not tried again.
		_, isDown := errors.AsType[*dbserver.DownError](err)
		isWrongPassword := strings.Contains(said, "password")
		if isDown || isWrongPassword || tries == 2 || !strings.HasPrefix(out.Stderr, "psql: error: ") {
			return "", err
		}
	}
}

// whyNotConnected tells a server that is down from one that refuses us. Its own messages may be in any language.
func (c *Client) whyNotConnected(ctx context.Context, database, said string) error {
	said, _, _ = strings.Cut(said, "\n\t")
	problem := "connect to PostgreSQL: " + said
	const rejecting, silent = 1, 2
	ready, err := c.host.Run(ctx, c.command(database, "pg_isready", "--quiet"))
	switch {
	case err != nil:
	case ready.Code == rejecting:
		return &dbserver.DownError{Starting: true, Problem: problem}
	case ready.Code == silent:
		return &dbserver.DownError{Problem: problem + c.advice()}
	}
	return &dbserver.LoginError{Problem: problem}
}

func (c *Client) advice() string {
	if c.Host != "" {
		return ""
	}
	const prefix = "/run/postgresql/.s.PGSQL."
	sockets, _ := filepath.Glob(prefix + "*[0-9]") // the pattern is valid
	if sockets == nil {
		return "; declare its service, or start it"
	}
	return "; start it, or set connection.port: there are servers on " + strings.ReplaceAll(strings.Join(sockets, ", "), prefix, "")
}

// ask runs a query that prints one JSON value.
func ask[T any](ctx context.Context, c *Client, database, query string) (T, error) {
	return dbserver.Ask(ctx, c.answers, database, query, func() (T, error) {
		var value T
		out, err := c.run(ctx, database, query+";\n")
		if err != nil {
			return value, err
		}
		if err := json.Unmarshal([]byte(out), &value); err != nil {
			return value, fmt.Errorf("read the answer of psql: %w", err)
		}
		return value, nil
	})
}

// Exec runs statements one after another in a database, or with "" in the maintenance database.
func (c *Client) Exec(ctx context.Context, database string, statements ...string) error {
	defer c.answers.Forget()
	_, err := c.run(ctx, database, strings.Join(statements, ";\n")+";\n")
	return err
}

// Atomically wraps statements in a transaction.
func Atomically(statements ...string) []string {
	return append(append([]string{"BEGIN"}, statements...), "COMMIT")
}

// Unlogged returns a script that runs a statement without its text reaching the server's log, pg_stat_activity
// or pg_stat_statements. The text travels as the data of a COPY, which is never logged, and runs nested, which
// log_statement does not see. That works for every user; a superuser also turns off what logs nested statements.
func Unlogged(statement string) string {
	return `SELECT set_config(name, value, true) FROM (VALUES
  ('log_min_messages', 'panic'), ('log_min_error_statement', 'panic'), ('debug_print_parse', 'off'), ('debug_print_rewritten', 'off'),
  ('debug_print_plan', 'off'), ('pg_stat_statements.track', 'none'), ('pgaudit.log', 'none'), ('auto_explain.log_min_duration', '-1')
) AS quiet (name, value) WHERE current_setting('is_superuser')::bool;
CREATE TEMPORARY TABLE trueup_statement (hex text) ON COMMIT DROP;
COPY pg_temp.trueup_statement FROM STDIN;
` + hex.EncodeToString([]byte(statement)) + `
\.
DO $$ BEGIN
  EXECUTE (SELECT convert_from(decode(hex, 'hex'), 'UTF8') FROM pg_temp.trueup_statement);
EXCEPTION WHEN OTHERS OR query_canceled THEN
  RAISE EXCEPTION '%', SQLERRM; -- without its context, which quotes the statement
END $$`
}
