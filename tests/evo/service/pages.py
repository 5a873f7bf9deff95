"""What a user does on the page."""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def download(page, label, folder):
    with page.expect_download() as arriving:
        page.get_by_role("link", name=label).click()
    arriving.value.save_as(path := folder / arriving.value.suggested_filename)
    return path


def upload(page, path, content, target=None):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    page.set_input_files("#table", path)
    if target:
        page.get_by_label("Column to predict").select_option(label=target)
    return path


def start(page, preset=None, population=2, generations=1):
    page.get_by_text("More settings").click()
    if preset:
        page.get_by_label("Preset").select_option(preset)
    page.get_by_label("Population").fill(str(population))
    page.get_by_label("Generations").fill(str(generations))
    press(page, "Start")


def column(page, name):
    return page.locator("#columns tr", has=page.get_by_label(f"Use {name}", exact=True))
