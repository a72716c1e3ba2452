# All three tiers on one machine.

group "db" {}
group "app" {}
group "proxy" {}

host "localhost" {
  address = "127.0.0.1"
  groups  = ["db", "app", "proxy"]
  exports = { port = 8000 }
}
