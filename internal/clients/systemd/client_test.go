package systemd

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"

	"trueup/internal/host"
	"trueup/test/programs"
)

// inImage returns a client that reaches systemd only through scripted programs.
func inImage(t *testing.T, answers ...programs.Answer) (*Client, *programs.Fake) {
	fake := programs.New(t, answers...)
	return For(host.Machine{Image: true, Programs: fake}.NewReader()), fake
}

func TestMaskingComesLastAndAFailedUnitGetsNoMoreJobs(t *testing.T) {
	client, fake := inImage(t, programs.Answer{To: "systemctl unmask bad.service", Code: 1}, programs.Answer{To: "systemctl"})
	errs := client.Do(t.Context(), []Job{
		{Verb: Mask, Unit: "old.service"},
		{Verb: Unmask, Unit: "bad.service"},
		{Verb: Enable, Unit: "bad.service"},
		{Verb: Enable, Unit: "new.service"},
		{Verb: Start, Unit: "new.service"},
	})
	same(t, "commands", fake.Ran(), []string{
		"systemctl --root=/ unmask -- bad.service", "systemctl --root=/ enable -- new.service", "systemctl --root=/ mask -- old.service",
	})
	same(t, "errors", fmt.Sprint(errs),
		"[<nil> systemctl exited with code 1 systemctl exited with code 1 <nil> start new.service: nothing runs in an image]")
}

func TestASocketStartsBeforeItsService(t *testing.T) {
	socket := Job{Verb: Start, Unit: "a.socket", Serves: "a.service"}
	other := Job{Verb: Start, Unit: "b.service"}
	same(t, "a start", socketsFirst([]Job{other, {Verb: Restart, Unit: "a.service"}, socket}), []int{0, 2, 1})
	same(t, "a stop", socketsFirst([]Job{other, {Verb: Stop, Unit: "a.service"}, socket}), []int{0, 1, 2})
}

func TestAUnitInAnImage(t *testing.T) {
	for _, c := range []struct {
		answer                programs.Answer
		exists, masked, fails bool
	}{
		{answer: programs.Answer{Stdout: "disabled\n", Code: 1}, exists: true},
		{answer: programs.Answer{Stdout: "masked\n", Code: 1}, exists: true, masked: true},
		{answer: programs.Answer{Stdout: "not-found\n", Code: 4}},
		{answer: programs.Answer{Stderr: "Failed to get unit file state for x.service: No such file or directory\n", Code: 1}},
		{answer: programs.Answer{Stderr: "Failed to get unit file state for x.service: Permission denied\n", Code: 1}, fails: true},
	} {
		c.answer.To = "systemctl --root=/ is-enabled"
		client, _ := inImage(t, c.answer)
		u, err := client.Unit(t.Context(), "trueup-example.service")
		if u.Exists() != c.exists || u.Masked() != c.masked || !u.Down() || (err != nil) != c.fails {
			t.Errorf("%+v gives %+v, %v", c.answer, u, err)
		}
	}
}

func TestWhyAUnitIsNotUp(t *testing.T) {
	service := func(result string, code int32) map[string]dbus.Variant {
		return map[string]dbus.Variant{"Result": dbus.MakeVariant(result), "ExecMainStatus": dbus.MakeVariant(code)}
	}
	failed := Unit{ActiveState: "failed", SubState: "failed"}
	same(t, "an exit", failed.whyNotUp(service("exit-code", 3)), "it is failed (failed), after exit code 3")
	same(t, "a timeout", failed.whyNotUp(service("timeout", 0)), "it is failed (failed), after timeout")
	same(t, "no service", failed.whyNotUp(nil), "it is failed (failed)")
	same(t, "a restart", Unit{ActiveState: "active"}.whyNotUp(nil), "it died and systemd started it again")
	skipped := unitFrom(map[string]dbus.Variant{"ConditionTimestamp": dbus.MakeVariant(uint64(1))})
	same(t, "a condition", skipped.whyNotUp(nil), "one of its Condition settings is not met")
}

func TestTheJournalKeepsEarlyTrouble(t *testing.T) {
	const trouble = "level=error failed to load plugin\n"
	var end strings.Builder
	for i := range journalLines {
		fmt.Fprintln(&end, "level=info step", i)
	}
	client, _ := inImage(t,
		programs.Answer{To: "journalctl --sync"},
		programs.Answer{To: "journalctl --since=@5.000007 --unit=a.service", Stdout: "starting\n" + trouble + trouble + end.String()},
	)
	got := client.Journal(t.Context(), "a.service", time.Unix(5, 7000))
	same(t, "the journal", got+"\n", "\n"+trouble+end.String())
}
