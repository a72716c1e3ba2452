"""Answers each request with what the database says. Usage: shop.py ADDRESS PORT PASSWORD_FILE

The database's host, name and role come from PGHOST, PGDATABASE and PGUSER.
"""

import socket
import sys
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psycopg2

address, port, password_file = sys.argv[1:]
password = Path(password_file).read_text(encoding="utf-8")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        try:
            with closing(psycopg2.connect(password=password, connect_timeout=5)) as db:
                cursor = db.cursor()
                cursor.execute("SELECT current_database(), current_user, version()")
                body = "Database {} as {} on {}\n".format(*cursor.fetchone()).encode()
        except psycopg2.Error as error:
            self.log_error("%s", error)
            self.send_error(503, "The database does not answer")
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("X-Served-By", socket.gethostname())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    address_family = socket.AF_INET6 if ":" in address else socket.AF_INET


Server((address, int(port)), Handler).serve_forever()
