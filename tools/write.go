package tools

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
)

// Writes are ordered within a conversation. Across conversations, this keeps
// one edit from undoing another that it did not see.
var writing sync.Mutex

type writeArguments struct {
	Path    string `json:"path" jsonschema:"The file's path, relative to the root folder."`
	Content string `json:"content" jsonschema:"The whole of the file's new text. Copy a line with [redacted][credential] unchanged, and its hidden credential is kept."`
}

// WriteFile returns write_file, a write that creates or replaces a file under
// root. A reader sees the old file or the new one, never a part.
func WriteFile(root string) stretto.Tool {
	return stretto.NewTool("write_file", "Create or replace a text file, and any folders that it needs.",
		func(ctx context.Context, in writeArguments) (string, error) {
			writing.Lock()
			defer writing.Unlock()
			return inFolder(ctx, root, in.Path, stretto.Write, in.write)
		}, stretto.ToolOptions{Effect: stretto.Write})
}

func (in writeArguments) write(f *folder, name string) (string, error) {
	content, report := in.Content, fmt.Sprintf("Wrote %d bytes to %s.", len(in.Content), in.Path)
	if secret.HasBlank(content) {
		var old []byte
		file, err := f.open(name, 0)
		if err == nil {
			old, err = readAll(textReader(file), "the file", maxFileBytes)
			file.Close()
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		if content, err = f.secrets.Restore(string(old), content); err != nil {
			return "", err
		}
		if content != in.Content {
			report += " Its hidden credentials were kept."
		}
	}
	if err := f.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return "", err
	}
	return report, f.replace(name, content)
}

type editArguments struct {
	Path       string `json:"path" jsonschema:"The file's path, relative to the root folder."`
	OldText    string `json:"old_text" jsonschema:"The exact text to replace. It must occur once, unless replace_all is set."`
	NewText    string `json:"new_text" jsonschema:"The text to put in its place. Copy a line with [redacted][credential] unchanged, and its hidden credential is kept."`
	ReplaceAll bool   `json:"replace_all,omitempty"`
}

// EditFile returns edit_file, a write that replaces exact text in a file under
// root, as atomically as [WriteFile].
func EditFile(root string) stretto.Tool {
	return stretto.NewTool("edit_file", "Replace exact text in a file.",
		func(ctx context.Context, in editArguments) (string, error) {
			if in.OldText == "" {
				return "", errors.New("old_text is empty")
			}
			writing.Lock()
			defer writing.Unlock()
			return inFolder(ctx, root, in.Path, stretto.Write, in.edit)
		}, stretto.ToolOptions{Effect: stretto.Write})
}

var toCRLF = strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")

func (in editArguments) edit(f *folder, name string) (string, error) {
	file, err := f.open(name, 0)
	if err != nil {
		return "", err
	}
	data, err := readAll(file, "the file", maxFileBytes)
	file.Close()
	if err != nil {
		return "", err
	}
	content := f.secrets.Blank(string(data)) // as the model has seen it
	if strings.ContainsRune(content, 0) {
		return "", errors.New("only UTF-8 text can be edited")
	}
	// Models write \n, whatever the file has.
	if crlf := strings.Count(content, "\r\n"); crlf > 0 && crlf == strings.Count(content, "\n") {
		in.OldText, in.NewText = toCRLF.Replace(in.OldText), toCRLF.Replace(in.NewText)
	}
	n := strings.Count(content, in.OldText)
	switch {
	case n == 0:
		return "", errors.New("old_text does not occur in the file; read it again and copy the text exactly")
	case !in.ReplaceAll && strings.Index(content, in.OldText) != strings.LastIndex(content, in.OldText):
		return "", errors.New("old_text occurs more than once; include more of the text around it, or set replace_all")
	case len(content)+n*(len(in.NewText)-len(in.OldText)) > maxFileBytes:
		return "", tooLarge("the edited file", maxFileBytes)
	}
	edited, err := f.secrets.Replace(string(data), in.OldText, in.NewText)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("Edited %s: %d replaced.", in.Path, n), f.replace(name, edited)
}

// replace renames a new file over name, keeping its permissions.
func (f *folder) replace(name, content string) error {
	mode := fs.FileMode(0o666)
	old, err := f.Stat(name)
	exists := !errors.Is(err, fs.ErrNotExist)
	if exists {
		if err := checkType(0)(old, err); err != nil {
			return err
		}
		if mode = old.Mode().Perm(); mode&0o222 == 0 {
			return errors.New("the file is read-only") // which a rename would ignore
		}
	}
	temporary := filepath.Join(filepath.Dir(name), ".stretto-"+rand.Text())
	file, err := f.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	if err == nil && exists {
		err = file.Chmod(mode) // undo the umask
	}
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = f.Rename(temporary, name)
	}
	if err != nil {
		_ = f.Remove(temporary)
	}
	return err
}
