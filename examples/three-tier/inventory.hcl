# The addresses are written only here. They must be IP addresses, since the firewalls and PostgreSQL admit those.

group "db" {
  match = ["db-*"]
}

# An app server starts only if it can log in to the database, and one serves while the other is changed.
group "app" {
  match   = ["app-*"]
  after   = ["db"]
  batch   = 1
  exports = { port = 8000 }
}

group "proxy" {
  match = ["proxy-*"]
  after = ["app"]
}

host "db-1" { address = "192.0.2.1" }
host "app-1" { address = "192.0.2.2" }
host "app-2" { address = "192.0.2.3" }
host "proxy-1" { address = "192.0.2.4" }
