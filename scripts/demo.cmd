@echo off
rem Installs edge-heron into .venv in the checkout and runs the demo. Arguments go to the demo.
setlocal
cd /d "%~dp0.."

if defined PYTHON (set run="%PYTHON%") else (py -3 -c "" >nul 2>&1 && (set run=py -3) || (set run=python))
%run% -c "" >nul 2>&1 || (
    echo Error: Python is not installed; edge-heron needs Python 3.10 to 3.14 1>&2
    exit /b 1
)
%run% scripts\install.py --extra convert || exit /b 1
.venv\Scripts\edge-heron demo %* || exit /b
echo To have edge-heron on your PATH, first run: .venv\Scripts\activate
