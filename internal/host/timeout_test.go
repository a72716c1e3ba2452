package host

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"trueup/internal/diag"
)

func TestTimeLimitEndsARunInSteps(t *testing.T) {
	for _, test := range []struct{ limit, stopped, cancelled time.Duration }{
		{limit: 2 * time.Second, stopped: 2 * time.Second, cancelled: 3 * time.Second},
		{limit: time.Hour, stopped: time.Hour, cancelled: 66 * time.Minute},
		{limit: 10 * time.Hour, stopped: 10 * time.Hour, cancelled: 10*time.Hour + maxGrace},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			ctx := WithTimeLimit(context.Background(), test.limit)
			expect := func(step string, reached <-chan struct{}, want time.Duration) {
				<-reached
				if got := time.Since(began); got != want {
					t.Errorf("with a limit of %s it was %s after %s, want %s", test.limit, step, got, want)
				}
			}
			if NoteOverdue(ctx, nil) != nil {
				t.Error("it is overdue from the start")
			}
			expect("stopped", Stopped(ctx), test.stopped)
			expect("cancelled", ctx.Done(), test.cancelled)
			expect("overrun", Overrun(ctx), test.cancelled+windUp)
			if diags := NoteOverdue(ctx, NoteOverdue(ctx, nil)); len(diags) != 1 || !IsOverdue(ctx) {
				t.Errorf("it ends with %v and %v", diags, context.Cause(ctx))
			}
		})
	}
}

func TestARecoveryIsNotLeftBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := WithTimeLimit(context.Background(), time.Second)
		<-ctx.Done()
		recovery, done := Recovering(ctx)
		if !Await(Overrun(ctx), func() { time.Sleep(time.Hour) }) || recovery.Err() != nil {
			t.Error("it was cut short")
		}
		done()
		<-Overrun(ctx)
	})
}

func TestAStopRequestLeavesAnEvaluationBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := WithStop(context.Background())
		stop()
		if got, diags := UnlessStopped(ctx, func() (int, []diag.Diagnostic) { return 1, nil }); got != 1 || diags != nil {
			t.Errorf("work that ends at once gave %d and %v", got, diags)
		}
		hang := make(chan int)
		defer close(hang)
		if _, diags := UnlessStopped(ctx, func() (int, []diag.Diagnostic) { return <-hang, nil }); !diag.HasErrors(diags) {
			t.Error("work that hangs gave no error")
		}
	})
}
