from support.teachers import fake_server

__all__ = ["fake_server"]
