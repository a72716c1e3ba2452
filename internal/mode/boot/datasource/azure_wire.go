package datasource

import (
	"context"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
)

// wireServer returns the URL of Azure's host agent: the address in DHCP's option 245 if systemd-networkd
// has a lease with that, or else the usual one.
func (m *Machine) wireServer() string {
	leases, _ := filepath.Glob(m.path("/run/systemd/netif/leases/*")) // the pattern is valid
	for _, path := range leases {
		text, _ := os.ReadFile(path) // a lease that cannot be read is skipped
		if match := regexp.MustCompile(`(?m)^OPTION_245=([0-9a-fA-F]{8})$`).FindSubmatch(text); match != nil {
			octets, _ := hex.DecodeString(string(match[1])) // the pattern admits only hexadecimal digits
			return "http://" + netip.AddrFrom4([4]byte(octets)).String()
		}
	}
	return "http://168.63.129.16"
}

const healthReport = `<?xml version="1.0" encoding="utf-8"?>
<Health><GoalStateIncarnation>%s</GoalStateIncarnation><Container><ContainerId>%s</ContainerId><RoleInstanceList>` +
	`<Role><InstanceId>%s</InstanceId><Health><State>Ready</State></Health></Role></RoleInstanceList></Container></Health>`

func (m *Machine) hostAgent(patience int) *service {
	return &service{
		Machine:  m,
		bases:    []string{m.wireServer()},
		timeout:  30,
		pause:    1,
		patience: patience,
		retryOn:  []int{404, 410},
		headers: map[string]string{
			"x-ms-version":    "2012-11-30",
			"x-ms-agent-name": "WALinuxAgent",
			"Content-Type":    "text/xml; charset=utf-8",
		},
	}
}

type goalState struct {
	Incarnation  string
	Container    string `xml:"Container>ContainerId"`
	Instance     string `xml:"Container>RoleInstanceList>RoleInstance>InstanceId"`
	Certificates string `xml:"Container>RoleInstanceList>RoleInstance>Configuration>Certificates"`
}

func readGoalState(ctx context.Context, agent *service) (goal goalState, err error) {
	text, err := agent.ask(ctx, http.MethodGet, "/machine/?comp=goalstate", "")
	if err != nil {
		return goal, err
	}
	if err := xml.Unmarshal(text, &goal); err != nil || goal.Instance == "" {
		return goal, errors.Join(err, errors.New("the goal state names no instance"))
	}
	return goal, nil
}

// reportReady keeps Azure from failing the deployment.
func (m *Machine) reportReady(ctx context.Context) error {
	s := m.hostAgent(20 * 60)
	goal, err := readGoalState(ctx, s)
	if err != nil {
		return err
	}
	report := fmt.Sprintf(healthReport,
		html.EscapeString(goal.Incarnation), html.EscapeString(goal.Container), html.EscapeString(goal.Instance))
	_, err = s.ask(ctx, http.MethodPost, "/machine?comp=health", report)
	return err
}
