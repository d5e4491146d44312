// Package browsertest drives a real Chromium.
package browsertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

const timeout = 2 * time.Minute

// Browser has one tab.
type Browser struct {
	t   testing.TB
	ctx context.Context
	log *consoleLog
}

type consoleLog struct {
	mu     sync.Mutex
	errors []string
}

// Start takes chromium from PATH. It ends with the test.
func Start(t testing.TB) *Browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatal(err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, release := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(release)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	b := &Browser{t, ctx, &consoleLog{}}
	b.must(chromedp.Do(ctx))
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err == nil && (message.Type == chromedp.ConsoleException || message.Type == "error") {
				b.log.mu.Lock()
				b.log.errors = append(b.log.errors, message.Text)
				b.log.mu.Unlock()
			}
		}
	}()
	b.Look("light", 1280)
	return b
}

// With returns the same browser for a subtest.
func (b *Browser) With(t testing.TB) *Browser { return &Browser{t, b.ctx, b.log} }

func (b *Browser) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func run[T any](b *Browser, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, timeout)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (b *Browser) do(action chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	_, err := run(b, action)
	b.must(err)
}

// Errors returns what the console has shown as errors, a broken content policy among them.
func (b *Browser) Errors() []string {
	b.log.mu.Lock()
	defer b.log.mu.Unlock()
	return slices.Clone(b.log.errors)
}

// Open loads a page.
func (b *Browser) Open(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate(url))
}

// Look sets the theme, light or dark, and the width of the window.
func (b *Browser) Look(theme string, width int64) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, 600))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}})
	b.must(err)
}

// Eval returns the value of an expression, as text.
func (b *Browser) Eval(expression string) string {
	b.t.Helper()
	value, err := run(b, chromedp.Evaluate[string]("Promise.resolve("+expression+").then(String)", chromedp.EvalAwaitPromise))
	b.must(err)
	return value
}

// WaitText waits until what a selector finds shows a text. A hidden element shows none.
func (b *Browser) WaitText(selector, want string) {
	b.t.Helper()
	expression := fmt.Sprintf(`[...document.readyState === "complete" ? document.querySelectorAll(%q) : []].filter(e => e.checkVisibility()).map(e => e.innerText).join("\n")`, selector)
	for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		got, err := run(b, chromedp.Evaluate[string](expression)) // It fails while a page loads.
		if strings.Contains(got, want) {
			return
		}
		if time.Since(began) > timeout {
			b.t.Fatalf("%s shows %q, and not %q (%v). The page shows:\n%s", selector, got, want, err, b.Eval("document.body.innerText"))
		}
	}
}

// Click clicks the link or button with a text, with the mouse.
func (b *Browser) Click(text string) {
	b.t.Helper()
	b.WaitText("a, button, summary", text)
	// By its place, since Chromium numbers the nodes anew once a page has loaded.
	var x, y float64
	_, err := fmt.Sscan(b.Eval(fmt.Sprintf(`(control => {
		control.scrollIntoView({block: "center"});
		const box = control.getBoundingClientRect();
		return (box.x + box.width / 2) + " " + (box.y + box.height / 2);
	})([...document.querySelectorAll("a, button, summary")].find(e => e.innerText.trim() === %q))`, text)), &x, &y)
	b.must(err)
	b.do(chromedp.MouseClickXY(x, y))
}

// Press reaches the control with a text by the Tab key, and presses Enter.
func (b *Browser) Press(text string) {
	b.t.Helper()
	for tabs := 0; b.Eval("document.activeElement.textContent.trim()") != text; tabs++ {
		if tabs == 100 {
			b.t.Fatalf("the keyboard does not reach %q", text)
		}
		b.Type("\t")
	}
	b.Type("\r")
}

// Type presses keys.
func (b *Browser) Type(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// Screenshot writes the whole page as a PNG.
func (b *Browser) Screenshot(path string) {
	b.t.Helper()
	picture, err := run(b, chromedp.FullScreenshot(100))
	b.must(err)
	b.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, picture, 0o644)))
}
